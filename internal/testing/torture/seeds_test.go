package torture_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

var (
	firstSeed  = flag.Int("seed", 1, "the model tests' first seed")
	modelSteps = flag.Int("steps", pgtest.ShortOrSoak(3000, 1_000_000), "the least number of steps in the model of a connection; that of database/sql takes a fifth")
)

// runSeeds runs the machine on one seed after another, until it has counted enough steps.
func runSeeds(t *testing.T, least int, run func(t *rapid.T, steps *int)) {
	t.Helper()
	require.NoError(t, flag.Set("rapid.steps", "60"))
	require.NoError(t, flag.Set("rapid.checks", "10"))
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	steps := 0
	for seed := *firstSeed; steps < least && !t.Failed(); seed += 1 << 20 {
		require.NoError(t, flag.Set("rapid.seed", fmt.Sprint(seed)))
		rapid.Check(t, func(t *rapid.T) { run(t, &steps) })
	}
	t.Logf("%d steps", steps)
}

func modelConfig(t *testing.T) *pgx.ConnConfig {
	t.Helper()
	config, err := pgx.ParseConfig(pgtest.WithParam(pgtest.URL(t), "synchronous_commit", "off"))
	require.NoError(t, err)
	return config
}

func drawMode(t *rapid.T) pgx.QueryExecMode {
	return pgx.QueryExecMode(rapid.Int32Range(1, 5).Draw(t, "mode"))
}

// needs skips an action whose moment it is not.
func needs(t *rapid.T, ok bool) {
	if !ok {
		t.Skipf("not now")
	}
}

// sum is a count of rows and their total.
type sum [2]int64

func (s sum) plus(ids []int64) sum {
	for _, id := range ids {
		s = sum{s[0] + 1, s[1] + id}
	}
	return s
}

func sumSQL(table string) string {
	return "SELECT ARRAY[count(*), coalesce(sum(value), 0)::int8] FROM " + table
}

// fixedNames are for Named leases.
var fixedNames = []string{"model_first", "model_second"}

// findSQL returns a row if static SQL would find a table of the name.
func findSQL(name string) string {
	return "SELECT found::text FROM to_regclass('" + name + "') found WHERE found IS NOT NULL"
}
