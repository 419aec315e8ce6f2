package main

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/structpb"
)

// cut splits a value after about room bytes, which must be positive, so that a client's merge of head and tail
// gives the value back. The tail is nil if all of it fits. What the head takes is subtracted from room.
func cut(whole *value, room *int) (head, tail *value) {
	switch kind := whole.Kind.(type) {
	case *structpb.Value_StringValue:
		s := kind.StringValue
		at := min(*room, len(s))
		for at < len(s) && !utf8.RuneStart(s[at]) {
			at++
		}
		*room -= at
		if at < len(s) {
			return text(s[:at]), text(s[at:])
		}
	case *structpb.Value_ListValue:
		items := kind.ListValue.Values
		for i, item := range items {
			before, after := items[:i:i], items[i+1:]
			head, tail := cut(item, room)
			if tail != nil {
				return list(append(before, head)...), list(slices.Concat([]*value{tail}, after)...)
			}
			if *room <= 0 && len(after) > 0 {
				return list(items[:i+1]...), list(slices.Concat(padding(item), after)...)
			}
		}
	default:
		*room--
	}
	return whole, nil
}

// padding opens the tail of a list that was cut between two items. A client joins a final string or list to
// whatever comes next, so it is given an empty one.
func padding(last *value) []*value {
	switch last.Kind.(type) {
	case *structpb.Value_StringValue:
		return []*value{text("")}
	case *structpb.Value_ListValue:
		return []*value{list()}
	default:
		return nil
	}
}
