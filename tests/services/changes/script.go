package main

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
)

type script struct {
	Database string
	Stream   string
	// About how many bytes of values go in one PartialResultSet. Zero leaves rows whole.
	Chunk int
	// A call fails with UNAVAILABLE once it has sent this many data records. Zero is never.
	FailEvery  int `json:"fail_every"`
	Partitions []*partition
}

type partition struct {
	Token   string
	Parents []string
	Start   time.Time
	End     time.Time // Zero if it never splits or merges.
	PauseMs int       `json:"pause_ms"`
	Records []*record
}

type record struct {
	CommitTimestamp time.Time `json:"commit_timestamp"`
	Transaction     string
	Sequence        string
	Table           string
	ModType         string `json:"mod_type"`
	Mods            []mod

	lastInPartition bool
	totals          *totals
}

// totals counts a transaction over the whole stream.
type totals struct{ records, partitions int }

// mod keeps its objects as text, so that their keys stay in the script's order.
type mod struct {
	Keys      json.RawMessage
	NewValues json.RawMessage `json:"new_values"`
	OldValues json.RawMessage `json:"old_values"`
}

func load(path string) *script {
	var loaded script
	decoder := json.NewDecoder(bytes.NewReader(must(os.ReadFile(path))))
	decoder.DisallowUnknownFields()
	check(decoder.Decode(&loaded))
	transactions := map[string]*totals{}
	for _, p := range loaded.Partitions {
		last := map[string]*record{}
		for _, r := range p.Records {
			if transactions[r.Transaction] == nil {
				transactions[r.Transaction] = &totals{}
			}
			r.totals = transactions[r.Transaction]
			r.totals.records++
			last[r.Transaction] = r
		}
		for _, r := range last {
			r.lastInPartition = true
			r.totals.partitions++
		}
	}
	return &loaded
}
