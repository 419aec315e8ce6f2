package main

import (
	"strconv"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/grpc/status"
)

// results sends the rows of one call. A resumed call offers it every row again, and it skips those already given.
type results struct {
	stream    spannerpb.Spanner_ExecuteStreamingSqlServer
	chunk     int
	resumeAt  int
	offered   int
	described bool
}

// skip passes over the next row if an earlier call gave it.
func (r *results) skip() bool {
	if r.offered >= r.resumeAt {
		return false
	}
	r.offered++
	return true
}

func (r *results) row(rest *value) error {
	if r.skip() {
		return nil
	}
	r.offered++
	for rest != nil {
		var tail *value
		if room := r.chunk; room > 0 {
			rest, tail = cut(rest, &room)
		}
		part := &spannerpb.PartialResultSet{Values: []*value{rest}, ChunkedValue: tail != nil}
		if tail == nil {
			part.ResumeToken = []byte(strconv.Itoa(r.offered))
		}
		if err := r.send(part); err != nil {
			return err
		}
		rest = tail
	}
	return nil
}

func (r *results) send(part *spannerpb.PartialResultSet) error {
	if !r.described {
		r.described, part.Metadata = true, &spannerpb.ResultSetMetadata{RowType: rowType}
	}
	return r.stream.Send(part)
}

// finish describes the columns if no row did.
func (r *results) finish() error {
	if r.described {
		return nil
	}
	return r.send(&spannerpb.PartialResultSet{})
}

func (r *results) wait(pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-r.stream.Context().Done():
		return status.FromContextError(r.stream.Context().Err()).Err()
	}
}
