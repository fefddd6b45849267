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

	rows := FromSlice([][]byte{[]byte("four"), []byte("fives")})
	enc := NewEncoder(pgtype.NewMap(), rows.Record.Fields, []Wire{{OID: pgtype.ByteaOID, Binary: true}}, false, false)
	var buf Buffer
	err := rows.Each(func(row reflect.Value) error { return enc.Append(&buf, row) })
	require.ErrorContains(t, err, `row 2, column "value": the value is past`)
	require.Equal(t, "\x00\x01\x00\x00\x00\x04four", string(buf.Data))
}
