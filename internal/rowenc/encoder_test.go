package rowenc

import (
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

func TestValuePastTheLimitIsRefused(t *testing.T) {
	defer func(limit int) { maxValue = limit }(maxValue)
	maxValue = 4 // spares the test a gigabyte

	column := Column{Name: "value", GoType: reflect.TypeFor[[]byte](), Wire: Wire{OID: pgtype.ByteaOID, Binary: true}}
	enc := NewEncoder(pgtype.NewMap(), []Column{column}, false, false)
	var buf Buffer
	require.NoError(t, enc.Append(&buf, []reflect.Value{reflect.ValueOf([]byte("four"))}))
	err := enc.Append(&buf, []reflect.Value{reflect.ValueOf([]byte("fives"))})
	require.ErrorContains(t, err, `row 2, column "value": the value is past`)
	require.Equal(t, "\x00\x01\x00\x00\x00\x04four", string(buf.Data))
}
