package txstack_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/txstack"
)

type (
	stack   = txstack.Stack[string, int]
	record  = txstack.Record[int]
	records = txstack.Records[string, int]
)

func TestNothingIsRecordedOutsideATransaction(t *testing.T) {
	var s stack
	s.Note("a", record{Created: true})
	s.Begin()
	s.Begin()
	require.Equal(t, 1, s.Depth())
	require.Empty(t, s.End())
	require.Zero(t, s.Depth())
}

func TestReleaseHandsRecordsToTheParent(t *testing.T) {
	var s stack
	s.Begin()
	s.Note("a", record{Created: true, Lease: 1})
	s.Savepoint("x")
	s.Note("a", record{Lease: 2})
	s.Savepoint("y")
	s.Note("a", record{Changed: true})
	require.True(t, s.Release("x"))
	require.False(t, s.Release("y"))
	require.Equal(t, records{"a": {Created: true, Changed: true, Lease: 2}}, s.End())
}

func TestRollbackToFindsTheLatestOfANameAndKeepsIt(t *testing.T) {
	var s stack
	s.Begin()
	for i, table := range []string{"a", "b"} {
		s.Savepoint("x")
		s.Note(table, record{Lease: i + 1})
	}
	require.Equal(t, records{"b": {Lease: 2}}, s.Since("x"))
	require.Len(t, s.Since("unknown"), 2)
	require.True(t, s.Has("b"))
	for _, want := range []records{{"b": {Lease: 2}}, nil} {
		undone, ok := s.RollbackTo("x")
		require.True(t, ok)
		require.Equal(t, want, undone)
	}
	_, ok := s.RollbackTo("")
	require.False(t, ok, "the transaction itself is no savepoint")
	require.Equal(t, records{"a": {Lease: 1}}, s.Pending())
	require.False(t, s.Has("b"))
}

func Example() {
	var s txstack.Stack[string, int]
	s.Begin()
	s.Note("t_1", txstack.Record[int]{Created: true, Lease: 7})
	s.Savepoint("step")
	s.Note("t_2", txstack.Record[int]{Created: true, Lease: 8})
	undone, _ := s.RollbackTo("step")
	fmt.Printf("%+v\n%+v\n", undone, s.End())
	// Output:
	// map[t_2:{Created:true Changed:false Lease:8}]
	// map[t_1:{Created:true Changed:false Lease:7}]
}
