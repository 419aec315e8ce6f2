package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"cloud.google.com/go/spanner/apiv1/spannerpb"
	"google.golang.org/protobuf/types/known/structpb"
)

type (
	column = spannerpb.StructType_Field
	value  = structpb.Value
)

func scalar(name string, code spannerpb.TypeCode) *column {
	return &column{Name: name, Type: &spannerpb.Type{Code: code}}
}

func array(name string, element *spannerpb.Type) *column {
	return &column{Name: name, Type: &spannerpb.Type{Code: spannerpb.TypeCode_ARRAY, ArrayElementType: element}}
}

func structs(name string, fields ...*column) *column {
	return array(name, &spannerpb.Type{Code: spannerpb.TypeCode_STRUCT, StructType: &spannerpb.StructType{Fields: fields}})
}

var rowType = &spannerpb.StructType{Fields: []*column{structs("ChangeRecord",
	structs("data_change_record",
		scalar("commit_timestamp", spannerpb.TypeCode_TIMESTAMP),
		scalar("record_sequence", spannerpb.TypeCode_STRING),
		scalar("server_transaction_id", spannerpb.TypeCode_STRING),
		scalar("is_last_record_in_transaction_in_partition", spannerpb.TypeCode_BOOL),
		scalar("table_name", spannerpb.TypeCode_STRING),
		structs("column_types",
			scalar("name", spannerpb.TypeCode_STRING),
			scalar("type", spannerpb.TypeCode_JSON),
			scalar("is_primary_key", spannerpb.TypeCode_BOOL),
			scalar("ordinal_position", spannerpb.TypeCode_INT64),
		),
		structs("mods",
			scalar("keys", spannerpb.TypeCode_JSON),
			scalar("new_values", spannerpb.TypeCode_JSON),
			scalar("old_values", spannerpb.TypeCode_JSON),
		),
		scalar("mod_type", spannerpb.TypeCode_STRING),
		scalar("value_capture_type", spannerpb.TypeCode_STRING),
		scalar("number_of_records_in_transaction", spannerpb.TypeCode_INT64),
		scalar("number_of_partitions_in_transaction", spannerpb.TypeCode_INT64),
		scalar("transaction_tag", spannerpb.TypeCode_STRING),
		scalar("is_system_transaction", spannerpb.TypeCode_BOOL),
	),
	structs("heartbeat_record", scalar("timestamp", spannerpb.TypeCode_TIMESTAMP)),
	structs("child_partitions_record",
		scalar("start_timestamp", spannerpb.TypeCode_TIMESTAMP),
		scalar("record_sequence", spannerpb.TypeCode_STRING),
		structs("child_partitions",
			scalar("token", spannerpb.TypeCode_STRING),
			array("parent_partition_tokens", &spannerpb.Type{Code: spannerpb.TypeCode_STRING}),
		),
	),
)}}

var text, boolean = structpb.NewStringValue, structpb.NewBoolValue

// list is the wire form of both an array and a struct.
func list(items ...*value) *value { return structpb.NewListValue(&structpb.ListValue{Values: items}) }

func integer(number int) *value { return text(strconv.Itoa(number)) }

func timestamp(at time.Time) *value { return text(at.UTC().Format(time.RFC3339Nano)) }

func object(raw json.RawMessage) *value {
	if raw == nil {
		return text("{}")
	}
	var compact bytes.Buffer
	check(json.Compact(&compact, raw))
	return text(compact.String())
}

func dataRow(r *record) *value {
	var mods []*value
	for _, m := range r.Mods {
		mods = append(mods, list(object(m.Keys), object(m.NewValues), object(m.OldValues)))
	}
	change := list(
		timestamp(r.CommitTimestamp), text(r.Sequence), text(r.Transaction), boolean(r.lastInPartition),
		text(r.Table), columnTypes(r.Mods), list(mods...), text(r.ModType), text("OLD_AND_NEW_VALUES"),
		integer(r.totals.records), integer(r.totals.partitions), text(""), boolean(false),
	)
	return list(list(list(change), list(), list()))
}

func heartbeatRow(at time.Time) *value {
	return list(list(list(), list(list(timestamp(at))), list()))
}

func childRow(start time.Time, sequence int, token string, parents []string) *value {
	var tokens []*value
	for _, parent := range parents {
		tokens = append(tokens, text(parent))
	}
	child := list(timestamp(start), text(fmt.Sprintf("%08d", sequence)), list(list(text(token), list(tokens...))))
	return list(list(list(), list(), list(child)))
}

// columnTypes describes each column that the mods name, by the first value that it has there.
func columnTypes(mods []mod) *value {
	var columns []*value
	seen := map[string]bool{}
	add := func(raw json.RawMessage, primary bool) {
		decoder := json.NewDecoder(bytes.NewReader(raw))
		if opening, _ := decoder.Token(); opening != json.Delim('{') {
			return
		}
		for decoder.More() {
			name := must(decoder.Token()).(string)
			var sample any
			check(decoder.Decode(&sample))
			if !seen[name] {
				seen[name] = true
				columns = append(columns, list(text(name), text(typeOf(sample)), boolean(primary), integer(len(seen))))
			}
		}
	}
	for _, m := range mods {
		add(m.Keys, true)
	}
	for _, m := range mods {
		add(m.NewValues, false)
		add(m.OldValues, false)
	}
	return list(columns...)
}

func typeOf(sample any) string {
	switch sample.(type) {
	case bool:
		return `{"code":"BOOL"}`
	case float64:
		return `{"code":"FLOAT64"}`
	case []any, map[string]any:
		return `{"code":"JSON"}`
	default:
		return `{"code":"STRING"}`
	}
}
