package session

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHistoryKeepsTheLatestEventsOfATable(t *testing.T) {
	var j journal
	for id := range uint64(1000) {
		j.add(&Event{Kind: EventHit, Table: []string{"a", "b"}[id%2], Lease: id})
	}
	j.add(&Event{Kind: EventRestart})
	var leases []uint64
	for _, e := range j.about("a") {
		leases = append(leases, e.Lease)
	}
	require.Equal(t, []uint64{986, 988, 990, 992, 994, 996, 998, 0}, leases)
	require.EqualValues(t, 1000, j.counts[EventHit])
}

// BenchmarkHistory is what the counters and the history add to a cycle: two events.
func BenchmarkHistory(b *testing.B) {
	var s Session
	s.config.Store(new(Config))
	for b.Loop() {
		s.emit(Event{Kind: EventHit, Table: "t_1", Lease: 1})
		s.emit(Event{Kind: EventRelease, Table: "t_1", Lease: 1})
	}
}
