package pipeline

import (
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// FailedRows returns closed rows that report err.
func FailedRows(err error) pgx.Rows {
	inner, _ := pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	return noRows{inner}
}

type noRows struct{ pgx.Rows }

func (noRows) FieldDescriptions() []pgconn.FieldDescription { return nil }
func (noRows) TypeMap() *pgtype.Map                         { return pgtype.NewMap() }
func (r noRows) Scan(...any) error                          { return r.Err() }

// FirstRow gives rows the behaviour of pgx's QueryRow.
type FirstRow struct{ Rows pgx.Rows }

// Scan reads the first row and closes the rest.
func (r FirstRow) Scan(dest ...any) error {
	defer r.Rows.Close()
	for _, d := range dest {
		if _, ok := d.(*pgtype.DriverBytes); ok {
			return errors.New("cannot scan into *pgtype.DriverBytes from QueryRow")
		}
	}
	found := r.Rows.Next()
	if found {
		_ = r.Rows.Scan(dest...) // Err reports it
	}
	r.Rows.Close()
	if !found && r.Rows.Err() == nil {
		return pgx.ErrNoRows
	}
	return r.Rows.Err()
}
