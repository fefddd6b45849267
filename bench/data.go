package bench

import (
	"context"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

const (
	items    = 1_000_000
	fewItems = 20_000
)

// Seed creates the tables that the cases join to. Each item's price is its id modulo 1000.
func Seed(ctx context.Context, url string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, t := range []struct {
		name, key string
		rows      int
	}{{"items", "n", items}, {"few_items", "n", fewItems}, {"text_items", "'sku-' || n", items}, {"uuid_items", "md5(n::text)::uuid", items}} {
		for _, sql := range []string{
			"CREATE TABLE %[1]s AS SELECT %[2]s AS id, (n %% 1000)::int AS price FROM generate_series(1, %[3]d::int8) n",
			"ALTER TABLE %[1]s ADD PRIMARY KEY (id)", "VACUUM ANALYZE %[1]s",
		} {
			if _, err := conn.Exec(ctx, fmt.Sprintf(sql, t.name, t.key, t.rows)); err != nil {
				return err
			}
		}
	}
	return nil
}

// rowType is a Go row type, with the code that a careful programmer would write to send it.
type rowType[T any] struct {
	columns []string
	types   []string
	joinTo  string
	span    int // of the ids in that table
	row     func(id int64) T
	values  func(dst []any, row *T) []any // for CopyFrom
	arrays  func(rows []T) []any          // for unnest
	binary  func(dst []byte, row *T) []byte
}

func (rt *rowType[T]) definition() string {
	parts := make([]string, len(rt.columns))
	for i := range parts {
		parts[i] = rt.columns[i] + " " + rt.types[i]
	}
	return strings.Join(parts, ", ")
}

func (rt *rowType[T]) unnest() string {
	parts := make([]string, len(rt.types))
	for i, t := range rt.types {
		parts[i] = fmt.Sprintf("$%d::%s[]", i+1, t)
	}
	return "unnest(" + strings.Join(parts, ", ") + ") k(" + strings.Join(rt.columns, ", ") + ")"
}

func (rt *rowType[T]) source(rows []T) pgx.CopyFromSource {
	var values []any
	return pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) {
		values = rt.values(values[:0], &rows[i])
		return values, nil
	})
}

// input is one set of rows, with distinct random keys, and the sum of their prices.
type input[T any] struct {
	rows  []T
	total int64
}

// inputs returns a function that gives each cycle one of several inputs, whose sizes go round the list.
func (rt *rowType[T]) inputs(sizes ...int) func(n int) *input[T] {
	made := sync.OnceValue(func() (all []input[T]) {
		random := rand.New(rand.NewPCG(1, 2))
		ids := random.Perm(rt.span)
		for i := range max(len(sizes), min(16, 200_000/sizes[0])) {
			size := sizes[i%len(sizes)]
			var in input[T]
			for _, id := range ids[random.IntN(rt.span-size+1):][:size] {
				in.rows = append(in.rows, rt.row(int64(id+1)))
				in.total += int64(id+1) % 1000
			}
			all = append(all, in)
		}
		return all
	})
	return func(n int) *input[T] { return &made()[n%len(made())] }
}

func column[T, V any](rows []T, field func(*T) V) []V {
	values := make([]V, len(rows))
	for i := range rows {
		values[i] = field(&rows[i])
	}
	return values
}

type line[K any] struct {
	ID   K
	Note string
}

func lines[K any](keyType, joinTo string, span int, key func(int64) K) *rowType[line[K]] {
	return &rowType[line[K]]{
		columns: []string{"id", "note"}, types: []string{keyType, "text"}, joinTo: joinTo, span: span,
		row:    func(id int64) line[K] { return line[K]{key(id), "note " + strconv.FormatInt(id, 10)} },
		values: func(dst []any, row *line[K]) []any { return append(dst, row.ID, row.Note) },
		arrays: func(rows []line[K]) []any {
			return []any{column(rows, func(r *line[K]) K { return r.ID }), column(rows, func(r *line[K]) string { return r.Note })}
		},
	}
}

func intLines(joinTo string, span int) *rowType[line[int64]] {
	rt := lines("int8", joinTo, span, func(id int64) int64 { return id })
	rt.binary = func(dst []byte, row *line[int64]) []byte {
		dst = binary.BigEndian.AppendUint64(append(dst, 0, 2, 0, 0, 0, 8), uint64(row.ID))
		return append(binary.BigEndian.AppendUint32(dst, uint32(len(row.Note))), row.Note...)
	}
	return rt
}

type key struct{ ID int64 }

// intKeys has no text column, so its table has no TOAST table for a rival to truncate.
func intKeys() *rowType[key] {
	return &rowType[key]{
		columns: []string{"id"}, types: []string{"int8"}, joinTo: "items", span: items,
		row:    func(id int64) key { return key{id} },
		values: func(dst []any, row *key) []any { return append(dst, row.ID) },
		arrays: func(rows []key) []any { return []any{column(rows, func(r *key) int64 { return r.ID })} },
	}
}

func textLines() *rowType[line[string]] {
	return lines("text", "text_items", items, func(id int64) string { return "sku-" + strconv.FormatInt(id, 10) })
}

func uuidLines() *rowType[line[[16]byte]] {
	return lines("uuid", "uuid_items", items, func(id int64) [16]byte { return md5.Sum(strconv.AppendInt(nil, id, 10)) })
}

type wide struct {
	ID, A1, A2, A3, A4, A5, A6, A7, A8, A9 int64
	B0, B1, B2, B3, B4, B5, B6, B7, B8, B9 float64
	C0, C1, C2, C3, C4, C5, C6, C7, C8, C9 string
}

func wideLines() *rowType[wide] {
	rt := &rowType[wide]{joinTo: "items", span: items}
	for i := range 30 {
		rt.columns = append(rt.columns, fmt.Sprintf("%c%d", 'a'+i/10, i%10))
		rt.types = append(rt.types, []string{"int8", "float8", "text"}[i/10])
	}
	rt.columns[0] = "id"
	rt.row = func(n int64) wide {
		f, s := float64(n)/7, "note "+strconv.FormatInt(n, 10)
		return wide{n, n, n, n, n, n, n, n, n, n, f, f, f, f, f, f, f, f, f, f, s, s, s, s, s, s, s, s, s, s}
	}
	rt.values = func(dst []any, r *wide) []any {
		return append(dst, r.ID, r.A1, r.A2, r.A3, r.A4, r.A5, r.A6, r.A7, r.A8, r.A9,
			r.B0, r.B1, r.B2, r.B3, r.B4, r.B5, r.B6, r.B7, r.B8, r.B9, r.C0, r.C1, r.C2, r.C3, r.C4, r.C5, r.C6, r.C7, r.C8, r.C9)
	}
	return rt
}
