package relation

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// Limit is the most that travels as array parameters. With the zero Limit, no row does.
type Limit struct {
	Rows, Bytes int
	// SliceValues is a limit on rows times columns, for a source whose length is known.
	SliceValues int
}

// maxArrays keeps a statement's arrays well inside the protocol's limit of 1 GB.
var maxArrays = Limit{Rows: math.MaxInt, Bytes: 768 << 20}

// copyChunk leaves room for a last row within the 64 kB that pgconn sends at a time.
const copyChunk = 56 << 10

// Table is where rows go that are past the limit.
type Table struct {
	// Name is quoted, and has its schema.
	Name string
	// Before and After go with the COPY, in one simple query.
	Before, After []pipeline.Statement
}

// Options says how rows may travel.
type Options struct {
	Limit
	// Literals is set if the arrays must be text, for an exec mode that sends nothing else.
	Literals bool
	// Table is called when the rows pass the limit. If it returns nil and no error, there
	// is no table to be had, and the rows stay arrays up to what a statement can carry.
	Table func() (*Table, error)
}

// Rows is a source that has been read. Close it when its arrays have been sent.
type Rows struct {
	Count, Bytes int
	// Copied is set if the rows are in the table. If not, they are in Arrays.
	Copied bool

	layout   *Layout
	literals bool
	encoder  *rowenc.Encoder
	buffer   *rowenc.Buffer
	copy     *pipeline.Copy // while one is under way
}

var buffers = sync.Pool{New: func() any { return new(rowenc.Buffer) }}

// Read encodes the source, and streams it into a table once it passes the limit. The source
// runs on this goroutine, so its panics reach its owner.
func (l *Layout) Read(ctx context.Context, source rowset.Source, options Options) (_ *Rows, err error) {
	r := &Rows{layout: l, literals: options.Literals, encoder: l.forArrays, buffer: buffers.Get().(*rowenc.Buffer)}
	if options.Literals {
		r.encoder = l.forLiterals
	}
	err = pipeline.ErrSourceFailed // in case of a panic
	defer func() {
		if r.copy != nil {
			err = r.copy.Finish(err)
		}
		if err != nil {
			r.Close()
		}
	}()
	return r, r.read(ctx, source, options)
}

func (r *Rows) read(ctx context.Context, source rowset.Source, options Options) error {
	limit := options.Limit
	noTable := false
	passLimit := func() error {
		if noTable {
			return fmt.Errorf("pgtemp: the rows pass %d MB, the most that a statement can carry without a temp table", maxArrays.Bytes>>20)
		}
		table, err := options.Table()
		switch {
		case err != nil:
			return err
		case table == nil:
			noTable = true
			limit = maxArrays
		default:
			r.startCopy(ctx, table)
		}
		return nil
	}

	count := source.Len()
	if count > limit.Rows || count*len(r.layout.Names) > limit.SliceValues {
		if err := passLimit(); err != nil {
			return err
		}
	}
	buffer := r.buffer
	// Small and large loads must refuse the same values, so this goes by the encoder of small ones.
	checkCharacters := (r.literals || r.layout.forArrays.Text) &&
		rowenc.SplitsCharacters(r.layout.conn.Pgx().PgConn().ParameterStatus("client_encoding"))
	err := r.layout.each(source, func(row []reflect.Value) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		offset := len(buffer.Data)
		if err := r.encoder.Append(buffer, row); err != nil {
			return err
		}
		if checkCharacters {
			if err := r.encoder.CheckCharacters(buffer, offset); err != nil {
				return err
			}
		}
		switch {
		case r.Copied && len(buffer.Data) >= copyChunk:
			return r.flush()
		case !r.Copied && (buffer.Rows > limit.Rows || len(buffer.Data) > limit.Bytes):
			return passLimit()
		}
		return nil
	})
	if err == nil && r.Copied && buffer.Rows > 0 {
		err = r.flush()
	}
	r.Count = buffer.Total
	r.Bytes += len(buffer.Data)
	return err
}

func (r *Rows) startCopy(ctx context.Context, table *Table) {
	if r.buffer.Total == 0 {
		r.encoder = r.layout.forCopy // it can send more types in binary
	}
	statement := pipeline.Statements(r.layout.copySQL(table.Name, r.encoder)...)
	r.copy = r.layout.conn.StartCopy(ctx, slices.Concat(table.Before, statement, table.After), r.encoder.CopyHeader())
	r.Copied = true
}

func (r *Rows) flush() error {
	r.Bytes += len(r.buffer.Data)
	_, err := r.copy.Write(r.encoder.Drain(r.buffer))
	return err
}

// CopyInto sends rows that are arrays by COPY after all. Only COPY says in which row and
// column the server found fault.
func (r *Rows) CopyInto(ctx context.Context, table *Table) error {
	if r.Copied {
		return errors.New("pgtemp: the rows have been copied already")
	}
	r.startCopy(ctx, table)
	_, err := r.copy.Write(r.encoder.Drain(r.buffer))
	return r.copy.Finish(err)
}

// Arrays returns one binary array for each column. They are valid until Close.
func (r *Rows) Arrays() [][]byte { return r.encoder.Arrays(r.buffer) }

// Args returns the arrays as arguments for pgx. They stay valid after Close.
func (r *Rows) Args() []any {
	arrays := r.encoder.TakeArrays(r.buffer)
	args := make([]any, len(arrays))
	for i, array := range arrays {
		if r.literals {
			args[i] = rowenc.NewTextParam(rowenc.LiteralWith(array, rowenc.NullMarker))
		} else {
			args[i] = rowenc.NewParam(array)
		}
	}
	return args
}

// Close frees the rows' memory for the next source.
func (r *Rows) Close() {
	if r.buffer != nil {
		r.buffer.Reset()
		buffers.Put(r.buffer)
		r.buffer = nil
	}
}
