package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

type server struct {
	spannerpb.UnimplementedSpannerServer
	*script
	sessions atomic.Int64
	lock     sync.Mutex
	// How many queries of each partition are being answered.
	open map[string]int
}

func serve(address string, loaded *script) {
	pings := keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}
	listener := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(pings))
	spannerpb.RegisterSpannerServer(listener, &server{script: loaded, open: map[string]int{}})
	check(listener.Serve(must(net.Listen("tcp", address))))
}

func (s *server) checkDatabase(name string) error {
	if name != s.Database {
		return status.Error(codes.NotFound, "Database not found: "+name)
	}
	return nil
}

// newSession keeps no record, so a client's sessions outlive a restart of this server.
func (s *server) newSession(multiplexed bool) *spannerpb.Session {
	name := fmt.Sprintf("%s/sessions/%d", s.Database, s.sessions.Add(1))
	return &spannerpb.Session{Name: name, Multiplexed: multiplexed, CreateTime: timestamppb.Now()}
}

func (s *server) CreateSession(_ context.Context, request *spannerpb.CreateSessionRequest) (*spannerpb.Session, error) {
	if err := s.checkDatabase(request.Database); err != nil {
		return nil, err
	}
	return s.newSession(request.Session.GetMultiplexed()), nil
}

func (s *server) BatchCreateSessions(
	_ context.Context, request *spannerpb.BatchCreateSessionsRequest,
) (*spannerpb.BatchCreateSessionsResponse, error) {
	if err := s.checkDatabase(request.Database); err != nil {
		return nil, err
	}
	response := &spannerpb.BatchCreateSessionsResponse{}
	for range min(request.SessionCount, 100) {
		response.Session = append(response.Session, s.newSession(false))
	}
	return response, nil
}

func (s *server) DeleteSession(context.Context, *spannerpb.DeleteSessionRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (s *server) ExecuteStreamingSql(
	request *spannerpb.ExecuteSqlRequest, stream spannerpb.Spanner_ExecuteStreamingSqlServer,
) error {
	database, _, found := strings.Cut(request.Session, "/sessions/")
	if !found {
		return status.Errorf(codes.InvalidArgument, "%q is not the name of a session", request.Session)
	}
	if err := s.checkDatabase(database); err != nil {
		return err
	}
	q, err := parseQuery(request, s.Stream)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	out := &results{stream: stream, chunk: s.Chunk, resumeAt: q.resumeAt}
	if q.token == nil {
		err = s.answerRoot(q, out)
	} else {
		err = s.answerPartition(q, out)
	}
	if err != nil {
		return err
	}
	return out.finish()
}
