package main

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	"cloud.google.com/go/spanner"
)

// These name every field, as the client refuses a struct that lacks one. So they check the server's layout.
type (
	changeRecord struct {
		Data       []*dataRecord `spanner:"data_change_record"`
		Heartbeats []*struct {
			Timestamp time.Time `spanner:"timestamp"`
		} `spanner:"heartbeat_record"`
		Children []*childrenRecord `spanner:"child_partitions_record"`
	}
	dataRecord struct {
		CommitTimestamp time.Time `spanner:"commit_timestamp"`
		Sequence        string    `spanner:"record_sequence"`
		Transaction     string    `spanner:"server_transaction_id"`
		Last            bool      `spanner:"is_last_record_in_transaction_in_partition"`
		Table           string    `spanner:"table_name"`
		Columns         []*struct {
			Name     string           `spanner:"name"`
			Type     spanner.NullJSON `spanner:"type"`
			Primary  bool             `spanner:"is_primary_key"`
			Position int64            `spanner:"ordinal_position"`
		} `spanner:"column_types"`
		Mods []*struct {
			Keys      spanner.NullJSON `spanner:"keys"`
			NewValues spanner.NullJSON `spanner:"new_values"`
			OldValues spanner.NullJSON `spanner:"old_values"`
		} `spanner:"mods"`
		ModType    string `spanner:"mod_type"`
		Capture    string `spanner:"value_capture_type"`
		Records    int64  `spanner:"number_of_records_in_transaction"`
		Partitions int64  `spanner:"number_of_partitions_in_transaction"`
		Tag        string `spanner:"transaction_tag"`
		System     bool   `spanner:"is_system_transaction"`
	}
	childrenRecord struct {
		Start      time.Time `spanner:"start_timestamp"`
		Sequence   string    `spanner:"record_sequence"`
		Partitions []*struct {
			Token   string   `spanner:"token"`
			Parents []string `spanner:"parent_partition_tokens"`
		} `spanner:"child_partitions"`
	}
)

type reader struct {
	client            *spanner.Client
	stream            string
	end               time.Time
	running           sync.WaitGroup
	lock              sync.Mutex
	started, finished map[string]bool
}

func read(address, database, stream string, start, end time.Time) {
	// With this set, the client uses no TLS and looks for no credentials.
	check(os.Setenv("SPANNER_EMULATOR_HOST", address))
	spanner.UseNumberWithJSONDecoderEncoder(true)
	client := must(spanner.NewClientWithConfig(context.Background(), database, spanner.ClientConfig{DisableNativeMetrics: true}))
	defer client.Close()
	r := &reader{client: client, stream: stream, end: end, started: map[string]bool{}, finished: map[string]bool{}}
	r.follow(spanner.NullString{}, start)
	r.running.Wait()
}

// follow reads a partition, then starts each child whose parents have all been read.
func (r *reader) follow(token spanner.NullString, start time.Time) {
	statement := spanner.Statement{
		SQL: "SELECT ChangeRecord FROM READ_" + r.stream + "(start_timestamp => @start, end_timestamp => @end, " +
			"partition_token => @token, heartbeat_milliseconds => @heartbeat)",
		Params: map[string]any{"start": start, "end": r.end, "token": token, "heartbeat": 1000},
	}
	var children []*childrenRecord
	check(r.client.Single().Query(context.Background(), statement).Do(func(row *spanner.Row) error {
		var records []*changeRecord
		check(row.Columns(&records))
		for _, change := range records {
			for _, data := range change.Data {
				r.print(data)
			}
			children = append(children, change.Children...)
		}
		return nil
	}))
	r.lock.Lock()
	defer r.lock.Unlock()
	r.finished[token.StringVal] = true
	unfinished := func(parent string) bool { return !r.finished[parent] }
	for _, named := range children {
		for _, child := range named.Partitions {
			if !r.started[child.Token] && !slices.ContainsFunc(child.Parents, unfinished) {
				r.started[child.Token] = true
				r.running.Go(func() { r.follow(spanner.NullString{StringVal: child.Token, Valid: true}, named.Start) })
			}
		}
	}
}

func (r *reader) print(data *dataRecord) {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, m := range data.Mods {
		check(json.NewEncoder(os.Stdout).Encode(map[string]any{
			"table": data.Table, "commit_timestamp": data.CommitTimestamp, "keys": m.Keys, "new_values": m.NewValues,
		}))
	}
}
