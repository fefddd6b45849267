package events_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/events"
)

func TestHistoryKeepsTheLatestEventsOfATable(t *testing.T) {
	var log events.Log
	for id := range uint64(1000) {
		log.Emit(events.Event{Kind: events.Hit, Table: []string{"a", "b"}[id%2], Lease: id})
	}
	log.Emit(events.Event{Kind: events.Restart})
	var leases []uint64
	for _, e := range log.History("a") {
		leases = append(leases, e.Lease)
	}
	require.Equal(t, []uint64{986, 988, 990, 992, 994, 996, 998, 0}, leases)
	require.Equal(t, events.Stats{Hits: 1000, Restarts: 1}, log.Stats())
}

func TestAddCoversEveryField(t *testing.T) {
	sum := events.Stats{
		Live: 1, Idle: 2, Hits: 3, Misses: 4, Resets: 5, Drops: 6, Heals: 7, Lost: 8, RepeatedReleases: 9, Leaks: 10, Restarts: 11, Failures: 12,
	}
	sum.Add(sum)
	require.Equal(t, events.Stats{
		Live: 2, Idle: 4, Hits: 6, Misses: 8, Resets: 10, Drops: 12, Heals: 14, Lost: 16, RepeatedReleases: 18, Leaks: 20, Restarts: 22, Failures: 24,
	}, sum)
}

// BenchmarkHistory is what the counters and the history add to a cycle: two events.
func BenchmarkHistory(b *testing.B) {
	var log events.Log
	for b.Loop() {
		log.Emit(events.Event{Kind: events.Hit, Table: "t_1", Lease: 1})
		log.Emit(events.Event{Kind: events.Release, Table: "t_1", Lease: 1})
	}
}
