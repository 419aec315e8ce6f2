// Command pubsub runs Google's in-memory Pub/Sub, or Google's client against it.
//
//	pubsub serve ADDR
//	pubsub create ADDR TOPIC SUBSCRIPTION [ordered]
//	pubsub publish ADDR TOPIC
//	pubsub consume ADDR SUBSCRIPTION COUNT QUIET_SECONDS
//
// Names are full resource names. Messages are JSON lines, on stdin for publish and on stdout for consume.
// With TRACES=HOST:PORT, those two export the client's spans there by OTLP over HTTP.
package main

import (
	"log"
	"os"
	"strconv"
	"time"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "serve":
		serve(args[1])
	case (len(args) == 4 || len(args) == 5 && args[4] == "ordered") && args[0] == "create":
		create(args[1], args[2], args[3], len(args) == 5)
	case len(args) == 3 && args[0] == "publish":
		publish(args[1], args[2])
	case len(args) == 5 && args[0] == "consume":
		consume(args[1], args[2], must(strconv.Atoi(args[3])), must(time.ParseDuration(args[4]+"s")))
	default:
		log.Fatal("usage: pubsub serve|create|publish|consume ADDR ...")
	}
}
