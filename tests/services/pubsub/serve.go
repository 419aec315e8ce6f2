package main

import (
	"net"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

func serve(address string) {
	// pstest's own gRPC server takes no options, so only its handlers are kept.
	fake := pstest.NewServerWithAddress("127.0.0.1:0")
	check(fake.Close())
	fake.SetTimeNowFunc(risingClock())
	server := grpc.NewServer(
		// Well above the limits, so that it is the interceptor that refuses a large request.
		grpc.MaxRecvMsgSize(64<<20),
		grpc.UnaryInterceptor(enforceLimits),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	)
	pubsubpb.RegisterPublisherServer(server, &fake.GServer)
	pubsubpb.RegisterSubscriberServer(server, subscriber{&fake.GServer})
	check(server.Serve(must(net.Listen("tcp", address))))
}

// risingClock never gives the same time twice: pstest orders the messages of a key by publish time alone.
func risingClock() func() time.Time {
	var lock sync.Mutex
	var last time.Time
	return func() time.Time {
		lock.Lock()
		defer lock.Unlock()
		if now := time.Now(); now.After(last) {
			last = now
		} else {
			last = last.Add(time.Nanosecond)
		}
		return last
	}
}
