package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/pool"
)

// use comes before our own work on a lease that its owner holds.
func (s *Session) use(ctx context.Context, l *Lease) error {
	if err := s.enter(ctx); err != nil {
		return lossOf([]*Lease{l}, err)
	}
	if s.sight != watched {
		s.verify(ctx, []*Lease{l})
	}
	return s.revive(ctx, l)
}

func (s *Session) filled(l *Lease, n size, analyzed bool) {
	total := int(l.Data.rows.Add(int64(n.rows)))
	if !analyzed {
		total = -1
	}
	l.Table().Data.filled(n, total)
}

// analyzing returns the steps followed by an ANALYZE of the table.
func (s *Session) analyzing(t *table, before ...step) []step {
	all := slices.Concat(before, s.analyze(t, false))
	if s.status() == idle {
		all = append(all, step{sql: asyncCommit})
	}
	return all
}

// Analyze renews a lease's statistics.
func (s *Session) Analyze(ctx context.Context, l *Lease) error {
	if err := s.use(ctx, l); err != nil {
		return err
	}
	t := l.Table()
	t.Data.statPages = 0 // its owner may have written any number of rows
	rows := 0
	count := step{sql: "SELECT reltuples::int8 FROM pg_class WHERE oid = " + regclass(t.Name()), row: func(v [][]byte) { rows = integer(v[0]) }}
	if err := s.fly(ctx, flight{body: append(s.analyzing(t), count)}); err != nil {
		return s.observe(ctx, err, l)
	}
	s.outgrow(ctx, t, rows)
	return nil
}

// outgrow gives column statistics to a small table that has become large.
func (s *Session) outgrow(ctx context.Context, t *table, rows int) {
	if rows <= pool.SmallRows || t.Shape().Class == pool.Large {
		return
	}
	t.Data.described = describedLoads
	s.housekeep(ctx, func(ctx context.Context) error {
		bare := false // only the server knows, since a rollback undoes the change
		err := s.ask(ctx, "SELECT FROM pg_attribute WHERE attrelid = "+regclass(t.Name())+" AND attnum = 1 AND attstattarget = 0", nil,
			func([][]byte) { bare = true })
		if !bare {
			return err
		}
		return s.fly(ctx, flight{guard: s.analyzing(t, steps(asOwner(t.Name(), statisticsSQL(t, largeStatistics))...)...)})
	})
}

// Append adds rows to a lease, and analyzes it whenever they have doubled. It never
// creates the table: that would revive a lost lease without its rows.
func (s *Session) Append(ctx context.Context, l *Lease, rows *rowenc.Source) error {
	if err := s.use(ctx, l); err != nil {
		return err
	}
	defer s.hold()()
	t := l.Table()
	lay, err := s.appendLayout(l.Data.layout, rows.Record)
	if err != nil {
		return err
	}
	enc := lay.forArrays
	if rows.Len > small.rows {
		enc = lay.forCopy
	}
	check := step{sql: "SELECT " + sameTypes(lay.columns("t."), lay.types) + fromBlank(qualified(t.Name()))}
	before := int(l.Data.rows.Load())
	doubles := func(n int) bool { return before+n >= 2*max(t.Data.statRows, fewRows) }

	buf := buffers.Get().(*rowenc.Buffer)
	defer recycle(buf)
	analyzed := false
	send := func(fill step, n int) flight {
		if analyzed = n < 0 || doubles(n); analyzed {
			return flight{body: s.analyzing(t, check, fill)}
		}
		return flight{body: []step{check, fill}}
	}
	n, err := s.feed(ctx, rows, enc, buf, small, func() (flight, error) {
		return send(step{sql: copySQL(t, lay, enc)}, rows.Len), s.stillOn(l, t)
	})
	if err == nil && n.rows == 0 && buf.Rows > 0 {
		if n, err = (size{buf.Rows, len(buf.Data)}), s.stillOn(l, t); err == nil {
			err = s.fly(ctx, send(step{sql: insertSQL(t, lay, enc), args: enc.Arrays(buf), binary: true}, n.rows))
		}
	}
	if err != nil {
		return s.observe(ctx, err, l)
	}
	s.filled(l, n, analyzed)
	if t.Data.trusted = 0; analyzed {
		s.outgrow(ctx, t, before+n.rows)
	}
	return nil
}

// stillOn checks a lease again after a source has run, since that is the user's code.
func (s *Session) stillOn(l *Lease, t *table) error {
	if err := l.Err(); err != nil || l.Table() == t {
		return err
	}
	return fmt.Errorf("%w: the lease was rebuilt while its new rows were being read", pool.ErrLost)
}

// appendLayout matches rows to a lease's columns: by name for structs, and by
// position for single values and rows without a type.
func (s *Session) appendLayout(of *layout, rec *rowenc.Record) (*layout, error) {
	var spec Spec
	if rec == nil {
		for _, f := range of.fields {
			spec.Columns = append(spec.Columns, Column{Name: f.Column})
		}
	} else if rec.Scalar {
		if len(of.fields) != 1 {
			return nil, fmt.Errorf("pgtemp: cannot append single values to the columns %s", of.columns(""))
		}
		spec.Scalar = of.fields[0].Column
	}
	fields, err := spec.fields(rec)
	if err != nil {
		return nil, err
	}
	types := make([]*colType, len(fields))
	for i, f := range fields {
		at := fieldIndex(of.fields, f.Column)
		if at < 0 {
			return nil, fmt.Errorf("pgtemp: cannot append %q: the lease has the columns %s", f.Column, of.columns(""))
		}
		types[i] = of.types[at]
	}
	return s.newLayout(fields, types, &spec), nil
}
