package main

import (
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// subscriber answers keepalive pings in place of pstest. That one holds its global lock until the answer is taken,
// so a ping from a client that has stopped reading would block every other call.
type subscriber struct{ pubsubpb.SubscriberServer }

func (s subscriber) StreamingPull(stream pubsubpb.Subscriber_StreamingPullServer) error {
	return s.SubscriberServer.StreamingPull(&pingedStream{Subscriber_StreamingPullServer: stream})
}

type pingedStream struct {
	pubsubpb.Subscriber_StreamingPullServer
	sending sync.Mutex
	first   *pubsubpb.StreamingPullRequest
}

func (s *pingedStream) Send(response *pubsubpb.StreamingPullResponse) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	return s.Subscriber_StreamingPullServer.Send(response)
}

func (s *pingedStream) Recv() (*pubsubpb.StreamingPullRequest, error) {
	for {
		request, err := s.Subscriber_StreamingPullServer.Recv()
		switch {
		case err != nil:
			return nil, err
		case s.first == nil:
			s.first = request
			return request, nil
		case len(request.AckIds)+len(request.ModifyDeadlineAckIds) > 0:
			return request, nil
		case s.first.ProtocolVersion >= 1:
			// Acks that follow must not wait for the client to read this.
			go s.Send(&pubsubpb.StreamingPullResponse{})
		}
	}
}
