package main

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

// query is a checked call of the stream's function.
type query struct {
	start     time.Time
	end       time.Time // Zero if null.
	token     *string
	heartbeat time.Duration
	// How many rows earlier calls gave, which is all that a resume token holds.
	resumeAt int
}

var statement = regexp.MustCompile(`(?i)^\s*SELECT\s+ChangeRecord\s+FROM\s+` + "`?(READ_\\w+)`?" + `\s*\(` +
	`\s*start_timestamp\s*=>\s*@start\s*,\s*end_timestamp\s*=>\s*@end\s*,` +
	`\s*partition_token\s*=>\s*@token\s*,\s*heartbeat_milliseconds\s*=>\s*@heartbeat\s*\)\s*$`)

func parseQuery(request *spannerpb.ExecuteSqlRequest, stream string) (*query, error) {
	match := statement.FindStringSubmatch(request.Sql)
	if match == nil {
		return nil, fmt.Errorf("not the query of a change stream: %s", request.Sql)
	}
	if !strings.EqualFold(match[1], "READ_"+stream) {
		return nil, errors.New("Table-valued function not found: " + match[1])
	}
	if selector := request.Transaction; selector.GetSelector() != nil {
		options := selector.GetSingleUse().GetReadOnly()
		if options == nil || options.TimestampBound != nil && !options.GetStrong() {
			return nil, errors.New("a change stream is read in a single-use, strong, read-only transaction")
		}
	}
	start, startErr := timeParameter(request, "start")
	end, endErr := timeParameter(request, "end")
	token, tokenErr := parameter(request, "token", spannerpb.TypeCode_STRING)
	heartbeat, heartbeatErr := parameter(request, "heartbeat", spannerpb.TypeCode_INT64)
	if err := errors.Join(startErr, endErr, tokenErr, heartbeatErr); err != nil {
		return nil, err
	}
	if start.IsZero() || heartbeat == nil {
		return nil, errors.New("neither start_timestamp nor heartbeat_milliseconds may be null")
	}
	if !end.IsZero() && end.Before(start) {
		return nil, errors.New("end_timestamp is before start_timestamp")
	}
	milliseconds, err := strconv.Atoi(*heartbeat)
	if err != nil || milliseconds < 1000 || milliseconds > 300_000 {
		return nil, fmt.Errorf("heartbeat_milliseconds is %s, not between 1000 and 300000", *heartbeat)
	}
	q := &query{start: start, end: end, token: token, heartbeat: time.Duration(milliseconds) * time.Millisecond}
	if len(request.ResumeToken) > 0 {
		if q.resumeAt, err = strconv.Atoi(string(request.ResumeToken)); err != nil || q.resumeAt < 0 {
			return nil, errors.New("the resume token is not from this server")
		}
	}
	return q, nil
}

// parameter gives a parameter's text, or nil for null. Only a null may come without its type.
func parameter(request *spannerpb.ExecuteSqlRequest, name string, want spannerpb.TypeCode) (*string, error) {
	given, declared := request.Params.GetFields()[name], request.ParamTypes[name]
	if given == nil {
		return nil, fmt.Errorf("no value for @%s", name)
	}
	_, null := given.Kind.(*structpb.Value_NullValue)
	if declared.GetCode() != want && (declared != nil || !null) {
		return nil, fmt.Errorf("@%s has type %s, not %s", name, declared.GetCode(), want)
	}
	if null {
		return nil, nil
	}
	encoded, ok := given.Kind.(*structpb.Value_StringValue)
	if !ok {
		return nil, fmt.Errorf("@%s is not encoded as a string", name)
	}
	return &encoded.StringValue, nil
}

func timeParameter(request *spannerpb.ExecuteSqlRequest, name string) (time.Time, error) {
	encoded, err := parameter(request, name, spannerpb.TypeCode_TIMESTAMP)
	if encoded == nil {
		return time.Time{}, err
	}
	// The wire form allows no zone but Z.
	return time.Parse("2006-01-02T15:04:05Z", *encoded)
}

// reaches tells whether a time is within the query's end.
func (q *query) reaches(at time.Time) bool { return q.end.IsZero() || !at.After(q.end) }
