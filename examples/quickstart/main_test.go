package main

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestComparisonRuns(t *testing.T) { require.NoError(t, run(t.Context(), compare)) }

func Example() {
	fmt.Println(run(context.Background(), reuse, rollBack, heal, restart))
	// Output:
	// Reuse
	//   [{1} {2}] cost 30; tables created: 1, reused: 0
	//   [{3} {4}] cost 70; tables created: 1, reused: 1
	// Nested rollback
	//   the inner lease is refused: a rollback undid its load
	//   the outer one still costs 10
	// Healing
	//   every idle table was dropped; the next lease costs 50; incidents healed: 1
	// Restart
	//   new backend: true; the same lease costs 130
	// <nil>
}
