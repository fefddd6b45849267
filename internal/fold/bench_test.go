package fold_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/fold"
)

// BenchmarkFoldLiterals times Fold on statements of 100,000 rows and no arguments.
func BenchmarkFoldLiterals(b *testing.B) {
	conn := connect(b, "CREATE TABLE t (a bigint, s text)")
	rows := repeat("(123456, 'sku-123456')", 100_000)
	for name, sql := range map[string]string{
		"tuples":            "SELECT FROM t WHERE (a, s) IN (" + rows + ")",
		"VALUES left alone": "INSERT INTO t VALUES " + rows,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(sql)))
			b.ReportAllocs()
			for b.Loop() {
				_, _, err := fold.Fold(b.Context(), conn, sql, nil)
				require.NoError(b, err)
			}
		})
	}
}

// BenchmarkFold times Fold alone, with its round trip. The rate holds as lists grow.
func BenchmarkFold(b *testing.B) {
	conn := connect(b, "CREATE TABLE t (a bigint, b bigint)")
	for name, form := range map[string][2]string{
		"IN":     {"SELECT FROM t WHERE a IN (%s)", "?,?"},
		"tuples": {"SELECT FROM t WHERE (a, b) IN (%s)", "(?,?)"},
		"VALUES": {"INSERT INTO t VALUES %s", "(?,?)"},
	} {
		for _, params := range []int{fold.MinParams, 10_000, 1_000_000} {
			b.Run(fmt.Sprint(name, "/", params), func(b *testing.B) {
				sql := number(fmt.Sprintf(form[0], repeat(form[1], params/2)))
				args := series(params)
				b.ReportAllocs()
				for b.Loop() {
					_, _, err := fold.Fold(b.Context(), conn, sql, args)
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*params), "ns/param")
			})
		}
	}
}
