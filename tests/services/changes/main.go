// Command changes serves a scripted Spanner change stream, or reads one with Google's client.
//
//	changes serve ADDR SCRIPT.json
//	changes read ADDR DATABASE STREAM START END
//
// The records are those of GoogleSQL with IMMUTABLE_KEY_RANGE partitions. Times are in RFC 3339.
package main

import (
	"log"
	"os"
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
	case len(args) == 3 && args[0] == "serve":
		serve(args[1], load(args[2]))
	case len(args) == 6 && args[0] == "read":
		read(args[1], args[2], args[3], must(time.Parse(time.RFC3339, args[4])), must(time.Parse(time.RFC3339, args[5])))
	default:
		log.Fatal("usage: changes serve ADDR SCRIPT.json | changes read ADDR DATABASE STREAM START END")
	}
}
