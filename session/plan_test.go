package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pool"
)

func TestPlanLoad(t *testing.T) {
	now := time.Now()
	for name, tc := range map[string]struct {
		change func(*situation)
		want   plan
	}{
		"a warm table needs nothing":     {func(*situation) {}, plan{budget: 12}},
		"a missing table is created":     {func(s *situation) { s.exists = false }, plan{create: true, analyze: true, budget: 12}},
		"dead pages past the budget":     {func(s *situation) { s.size.pages = 13 }, plan{truncate: true, analyze: true, budget: 12}},
		"dead values in the TOAST table": {func(s *situation) { s.size.bytes = maxDeadBytes + 1 }, plan{truncate: true, analyze: true, budget: 12}},
		"an old table":                   {func(s *situation) { s.maxAge = time.Second }, plan{truncate: true, analyze: true, budget: 12}},
		"dead pages mislead the planner": {func(s *situation) { s.size.pages = 5 }, plan{analyze: true, budget: 12}},
		"no row count":                   {func(s *situation) { s.size.statPages = 0 }, plan{analyze: true, budget: 12}},
		"column statistics are renewed":  {func(s *situation) { s.hasStatistics = true }, plan{analyze: true, budget: 12}},
		"a transaction puts up with more": {func(s *situation) {
			s.inTx = true
			s.size.pages = 13
		}, plan{analyze: true, budget: 12}},
		"a table that cannot be reset": {func(s *situation) {
			s.cannotTruncate = true
			s.maxAge = time.Second
		}, plan{budget: 12}},
		"a large load starts on an empty file":  {func(s *situation) { s.load.rows = pool.SmallRows + 1 }, plan{truncate: true, analyze: true}},
		"an empty load starts on an empty file": {func(s *situation) { s.load = loadSize{} }, plan{truncate: true, analyze: true}},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation{
				exists: true, load: loadSize{rows: 10, bytes: 300}, now: now, maxAge: time.Hour,
				size: tableSize{pages: 1, statRows: 10, statPages: 1, emptiedAt: now.Add(-time.Minute)},
			}
			tc.change(&s)
			require.Equal(t, tc.want, planLoad(s))
		})
	}
}
