package main

import (
	"context"
	"errors"
	"fmt"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// enforceLimits refuses what the real service refuses, as pstest takes anything.
func enforceLimits(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	var err error
	switch request := request.(type) {
	case *pubsubpb.PublishRequest:
		err = checkPublish(request)
	case *pubsubpb.AcknowledgeRequest, *pubsubpb.ModifyAckDeadlineRequest:
		err = atMost(512<<10, proto.Size(request.(proto.Message)), "bytes in the request")
	}
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return next(ctx, request)
}

func atMost(limit, found int, what string) error {
	if found > limit {
		return fmt.Errorf("%d %s, over the limit of %d", found, what, limit)
	}
	return nil
}

func checkPublish(request *pubsubpb.PublishRequest) error {
	err := errors.Join(
		atMost(10_000_000, proto.Size(request), "bytes in the request"),
		atMost(1000, len(request.Messages), "messages in the request"),
	)
	if err != nil {
		return err
	}
	for _, message := range request.Messages {
		if message.OrderingKey != request.Messages[0].OrderingKey {
			return errors.New("more than one ordering key in the request")
		}
		if err := checkMessage(message); err != nil {
			return err
		}
	}
	return nil
}

func checkMessage(message *pubsubpb.PubsubMessage) error {
	if len(message.Data) == 0 && len(message.Attributes) == 0 {
		return errors.New("a message has neither data nor attributes")
	}
	var longestKey, longestValue int
	for key, value := range message.Attributes {
		longestKey, longestValue = max(longestKey, len(key)), max(longestValue, len(value))
	}
	return errors.Join(
		atMost(100, len(message.Attributes), "attributes in a message"),
		atMost(256, longestKey, "bytes in an attribute's key"),
		atMost(1024, longestValue, "bytes in an attribute's value"),
		atMost(1024, len(message.OrderingKey), "bytes in an ordering key"),
	)
}
