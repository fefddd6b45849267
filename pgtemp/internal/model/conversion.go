package model

import (
	"database/sql/driver"
	"reflect"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gopgtemp/go-pgtemp/internal/bulk"
)

// InTextColumns returns the converter that has text turn the values for a text column into strings.
func InTextColumns(text func(reflect.Value) (reflect.Value, error)) bulk.Converter {
	conversion := &bulk.Conversion{Type: reflect.TypeFor[string](), Apply: text}
	return func(oid uint32, _ pgx.QueryExecMode) *bulk.Conversion {
		if oid == pgtype.TextOID || oid == pgtype.VarcharOID || oid == pgtype.BPCharOID {
			return conversion
		}
		return nil
	}
}

// AsParameters is the converter for an ORM that sends values as parameters. In the modes where pgx does
// not learn their types it writes a time in UTC, which shows in a column that has no time zone.
func AsParameters(oid uint32, mode pgx.QueryExecMode) *bulk.Conversion {
	isUntyped := mode == pgx.QueryExecModeExec || mode == pgx.QueryExecModeSimpleProtocol
	hasNoZone := oid == pgtype.TimestampOID || oid == pgtype.DateOID || oid == pgtype.TimeOID
	if isUntyped && hasNoZone {
		return &bulk.Conversion{Apply: inUTC}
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
