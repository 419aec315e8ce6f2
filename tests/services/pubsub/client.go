package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

type line struct {
	Data        string            `json:"data"`
	Attributes  map[string]string `json:"attributes"`
	OrderingKey string            `json:"ordering_key"`
	ID          string            `json:"id"`
}

// connect hands the client a ready connection, so that it looks for no endpoint and no credentials.
func connect(address, resource string, options ...grpc.DialOption) *pubsub.Client {
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	connection := must(grpc.NewClient(address, options...))
	project, _, _ := strings.Cut(strings.TrimPrefix(resource, "projects/"), "/")
	config := &pubsub.ClientConfig{EnableOpenTelemetryTracing: traces != ""}
	return must(pubsub.NewClientWithConfig(context.Background(), project, config, option.WithGRPCConn(connection)))
}

func create(address, topic, subscription string, ordered bool) {
	client, background := connect(address, topic), context.Background()
	_, err := client.TopicAdminClient.CreateTopic(background, &pubsubpb.Topic{Name: topic})
	if status.Code(err) != codes.AlreadyExists {
		check(err)
	}
	must(client.SubscriptionAdminClient.CreateSubscription(background, &pubsubpb.Subscription{
		Name: subscription, Topic: topic, AckDeadlineSeconds: 10, EnableMessageOrdering: ordered,
	}))
}

func publish(address, topic string) {
	defer startTracing("producer")()
	publisher, background := connect(address, topic).Publisher(topic), context.Background()
	defer publisher.Stop()
	publisher.EnableMessageOrdering = true
	// The client keeps order only within a key, so each message is confirmed before the next is sent.
	publisher.PublishSettings.CountThreshold = 1
	for input := json.NewDecoder(os.Stdin); ; {
		var next line
		err := input.Decode(&next)
		if err == io.EOF {
			return
		}
		check(err)
		message := &pubsub.Message{Data: []byte(next.Data), Attributes: next.Attributes, OrderingKey: next.OrderingKey}
		must(publisher.Publish(background, message).Get(background))
	}
}

// countAcks counts the acks that the server took, as the client does not report one that failed.
func countAcks(count *atomic.Int64) grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, connection *grpc.ClientConn,
		invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, connection, options...)
		if acks, ok := request.(*pubsubpb.AcknowledgeRequest); ok && err == nil {
			count.Add(int64(len(acks.AckIds)))
		}
		return err
	}
}

func consume(address, subscription string, count int, quiet time.Duration) {
	defer startTracing("consumer")()
	var acked atomic.Int64
	subscriber := connect(address, subscription, grpc.WithUnaryInterceptor(countAcks(&acked))).Subscriber(subscription)
	running, stop := context.WithCancel(context.Background())
	defer stop()
	silence, output := time.AfterFunc(quiet, stop), json.NewEncoder(os.Stdout)
	var lock sync.Mutex
	printed := 0
	check(subscriber.Receive(running, func(_ context.Context, message *pubsub.Message) {
		lock.Lock()
		defer lock.Unlock()
		if running.Err() != nil {
			message.Nack()
			return
		}
		// Copied so that no attributes print as {}, not null.
		attributes := map[string]string{}
		maps.Copy(attributes, message.Attributes)
		check(output.Encode(line{string(message.Data), attributes, message.OrderingKey, message.ID}))
		message.Ack()
		silence.Reset(quiet)
		if printed++; printed == count {
			stop()
		}
	}))
	if acked.Load() < int64(printed) {
		log.Fatalf("the server took %d acks for %d messages", acked.Load(), printed)
	}
}
