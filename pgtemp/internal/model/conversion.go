package model

import (
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
	"github.com/gopgtemp/go-pgtemp/rowset"
)

// InTextColumns is the converter that turns the values for a text column into strings.
type InTextColumns func(reflect.Value) (reflect.Value, error)

// For implements rowset.Converter.
func (text InTextColumns) For(oid uint32, _ pgx.QueryExecMode) *rowset.Conversion {
	if rowenc.IsText(oid) {
		return &rowset.Conversion{Type: reflect.TypeFor[string](), Apply: text}
	}
	return nil
}

// AsParameters is the converter for an ORM that sends values as parameters. In the modes where pgx does
// not learn their types it writes a time in UTC, which shows in a column that has no time zone.
type AsParameters struct{}

// For implements rowset.Converter.
func (AsParameters) For(oid uint32, mode pgx.QueryExecMode) *rowset.Conversion {
	hasNoZone := oid == pgtype.TimestampOID || oid == pgtype.DateOID || oid == pgtype.TimeOID
	if pipeline.Untyped(mode) && hasNoZone {
		return &rowset.Conversion{Apply: inUTC}
	}
	return nil
}

// inUTC leaves alone a value that does not stand for a time.Time.
func inUTC(value reflect.Value) (reflect.Value, error) {
	stored, _ := driver.DefaultParameterConverter.ConvertValue(value.Interface()) // nil on an error
	at, isTime := stored.(time.Time)
	if !isTime {
		return value, nil
	}
	return reflect.ValueOf(at.UTC()), nil
}
