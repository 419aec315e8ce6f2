package main

import (
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// answerRoot names the partitions that are alive at the query's start.
func (s *server) answerRoot(q *query, out *results) error {
	named := 0
	for _, p := range s.Partitions {
		if !p.Start.After(q.start) && (p.End.IsZero() || p.End.After(q.start)) {
			if err := out.row(childRow(q.start, named, p.Token, nil)); err != nil {
				return err
			}
			named++
		}
	}
	if named == 0 {
		return status.Error(codes.OutOfRange, "the stream has no partition at start_timestamp")
	}
	return nil
}

func (s *server) answerPartition(q *query, out *results) error {
	index := slices.IndexFunc(s.Partitions, func(p *partition) bool { return p.Token == *q.token })
	if index < 0 {
		return status.Errorf(codes.InvalidArgument, "no partition has the token %q", *q.token)
	}
	p := s.Partitions[index]
	if q.start.Before(p.Start) || !p.End.IsZero() && q.start.After(p.End) {
		return status.Errorf(codes.OutOfRange, "start_timestamp is outside the life of partition %q", p.Token)
	}
	leave, err := s.enter(p)
	if err != nil {
		return err
	}
	defer leave()
	if err := s.sendRecords(p, q, out); err != nil {
		return err
	}
	switch {
	case !p.End.IsZero() && q.reaches(p.End):
		// A reader may start a child as soon as it is named, which can be before this call returns.
		leave()
		return s.sendChildren(p, out)
	case !q.end.IsZero():
		return out.row(heartbeatRow(q.end))
	default:
		return sendHeartbeats(q, out)
	}
}

// enter marks a partition as being read until leave is called. It catches a reader that starts a child too early.
func (s *server) enter(p *partition) (leave func(), err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for _, parent := range p.Parents {
		if s.open[parent] > 0 {
			return nil, status.Errorf(codes.FailedPrecondition, "partition %q was queried before its parent %q ended", p.Token, parent)
		}
	}
	s.open[p.Token]++
	return sync.OnceFunc(func() {
		s.lock.Lock()
		defer s.lock.Unlock()
		s.open[p.Token]--
	}), nil
}

func (s *server) sendRecords(p *partition, q *query, out *results) error {
	sent := 0
	for _, r := range p.Records {
		if r.CommitTimestamp.Before(q.start) || !q.reaches(r.CommitTimestamp) || out.skip() {
			continue
		}
		if err := out.wait(time.Duration(p.PauseMs) * time.Millisecond); err != nil {
			return err
		}
		if err := out.row(dataRow(r)); err != nil {
			return err
		}
		if sent++; sent == s.FailEvery {
			return status.Error(codes.Unavailable, "the script ends this call early")
		}
	}
	return nil
}

func (s *server) sendChildren(parent *partition, out *results) error {
	named := 0
	for _, child := range s.Partitions {
		if slices.Contains(child.Parents, parent.Token) {
			if err := out.row(childRow(child.Start, named, child.Token, child.Parents)); err != nil {
				return err
			}
			named++
		}
	}
	return nil
}

func sendHeartbeats(q *query, out *results) error {
	// Heartbeats that an earlier call gave are not waited for again.
	out.offered = max(out.offered, out.resumeAt)
	for {
		if err := out.wait(q.heartbeat); err != nil {
			return err
		}
		if err := out.row(heartbeatRow(time.Now().Truncate(time.Microsecond))); err != nil {
			return err
		}
	}
}
