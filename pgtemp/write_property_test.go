package pgtemp_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

type tally struct {
	ID, N   int32
	Doubled int32 // generated
	Padding string
}

// tallyWrite is one call of a verb, with the options that it is given.
type tallyWrite struct {
	verb                              string
	rows                              []tally
	adds, onlyGreater, skipsUnchanged bool
}

func (w tallyWrite) options() []pgtemp.WriteOption {
	opts := []pgtemp.WriteOption{pgtemp.Returning("doubled")}
	switch w.verb {
	case "Insert", "Delete":
		return opts
	case "Sync":
		opts = append(opts, pgtemp.Within("t.id < $1", 8))
	}
	opts = append(opts, pgtemp.LastWins(), pgtemp.UpdateOnly("n"))
	if w.adds {
		opts = append(opts, pgtemp.Set("n", "t.n + excluded.n"))
	}
	if w.onlyGreater {
		opts = append(opts, pgtemp.Where("excluded.n > t.n - $1", 1))
	}
	if w.skipsUnchanged {
		opts = append(opts, pgtemp.SkipUnchanged())
	}
	return opts
}

// rowByRow does the write to the table model in the obvious way. It returns the counts, and the rows after Returning.
func (w tallyWrite) rowByRow(t *testing.T, conn db) (counts writeCounts, rows []tally) {
	affected := func(sql string, args ...any) int64 {
		tag, err := conn.Exec(ctx, sql, args...)
		require.NoError(t, err)
		return tag.RowsAffected()
	}
	rows = slices.Clone(w.rows)
	readBack := func() {
		for i := range rows {
			err := conn.QueryRow(ctx, "SELECT doubled FROM model WHERE id = $1", rows[i].ID).Scan(&rows[i].Doubled)
			require.True(t, err == nil || errors.Is(err, pgx.ErrNoRows), err)
		}
	}
	newValue := "$2"
	if w.adds {
		newValue = "n + $2"
	}
	update := fmt.Sprintf("UPDATE model SET n = %s WHERE id = $1 AND (%t OR $2 >= n) AND (%t OR n <> %[1]s)", newValue, !w.onlyGreater, !w.skipsUnchanged)
	readBack()
	var ids []int32
	for _, row := range slices.Backward(w.rows) {
		switch {
		case slices.Contains(ids, row.ID):
			counts.Skipped++
		case w.verb == "Delete" && affected("DELETE FROM model WHERE id = $1", row.ID) == 1:
			counts.Deleted++
		case w.verb == "Delete":
			counts.Skipped++
		case w.verb != "Update" && affected("INSERT INTO model VALUES ($1, $2) ON CONFLICT DO NOTHING", row.ID, row.N) == 1:
			counts.Inserted++
		case affected(update, row.ID, row.N) == 1:
			counts.Updated++
		default:
			counts.Skipped++
		}
		ids = append(ids, row.ID)
	}
	if w.verb == "Sync" {
		counts.Deleted = affected("DELETE FROM model WHERE id < 8 AND id <> ALL ($1)", ids)
	}
	readBack()
	return counts, rows
}

func TestWriteVerbsAgreeWithRowByRowSQL(t *testing.T) {
	t.Parallel()
	const columns = "(id int, n int, doubled int GENERATED ALWAYS AS (n * 2) STORED, padding text, PRIMARY KEY (id)"
	heavy := strings.Repeat("x", 4<<20)
	for name, rest := range map[string]string{
		"plain":       ")",
		"deferrable":  " DEFERRABLE)",
		"partitioned": ") PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (4); CREATE TABLE high PARTITION OF p DEFAULT",
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectWith(t, "CREATE TABLE model "+columns+"); CREATE TABLE p "+columns+rest)
			random := rand.New(rand.NewPCG(uint64(len(name)), 0))
			for step := range pgtest.ShortOrSoak(40, 2000) {
				w := tallyWrite{
					verb: []string{"Insert", "Upsert", "Update", "Sync", "Delete"}[step%5],
					adds: random.IntN(2) == 0, onlyGreater: random.IntN(2) == 0, skipsUnchanged: random.IntN(2) == 0,
				}
				for i := range 1 + random.IntN(7) {
					row := tally{ID: random.Int32N(8), N: random.Int32N(3), Doubled: -1}
					if w.verb == "Insert" {
						row.ID = int32(8*(step+1) + i)
					}
					w.rows = append(w.rows, row)
				}
				wantCounts, wantRows := w.rowByRow(t, conn)
				opts := w.options()
				if step/5%8 == 3 { // through a table
					w.rows[0].Padding = heavy
					if w.verb == "Delete" {
						opts = append(opts, pgtemp.Where("excluded.padding IS NOT NULL"))
					}
				}
				require.Equal(t, wantCounts, mustWrite(t, w.verb, conn, "p", w.rows, opts...), "step %d", step)
				w.rows[0].Padding = ""
				require.Equal(t, wantRows, w.rows, "step %d", step)
				require.Equal(t, contents(t, conn, "(SELECT id, n FROM model) m"), contents(t, conn, "(SELECT id, n FROM p) p"), "step %d", step)
			}
		})
	}
}
