package pgtemp_test

import (
	"database/sql/driver"
	"fmt"
	"math/big"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/pgtemp"
)

// These have the fields and the methods of the well-known types.
type (
	decimal struct {
		value *big.Int
		exp   int32
	}
	civilDate struct {
		Year  int
		Month time.Month
		Day   int
	}
	// printedDate is a civil date from before it had a Value method.
	printedDate civilDate
	base36      struct{ n int64 }
)

func (d decimal) Value() (driver.Value, error) {
	if d.value == nil {
		return "0", nil
	}
	return fmt.Sprintf("%se%d", d.value, d.exp), nil
}

func (d civilDate) Value() (driver.Value, error)   { return printedDate(d).String(), nil }
func (d printedDate) MarshalText() ([]byte, error) { return []byte(d.String()), nil }
func (d printedDate) String() string               { return fmt.Sprintf("%04d-%02d-%02d", d.Year, d.Month, d.Day) }
func (b base36) Value() (driver.Value, error)      { return strconv.FormatInt(b.n, 36), nil }

// largestIs checks the type and the largest of single values, as an input and as a lease.
func largestIs[V any](t *testing.T, conn *pgtemp.Conn, want string, values ...V) {
	t.Run(fmt.Sprintf("%T", values[0]), func(t *testing.T) {
		const show = "SELECT concat(pg_typeof(value), ' ', value) FROM %s ORDER BY value DESC LIMIT 1"
		require.Equal(t, []string{want}, ask[string](t, conn, values, fmt.Sprintf(show, "INPUT")))
		require.Equal(t, want, value[string](t, conn, fmt.Sprintf(show, loadRows(t, conn, values).SQL())))
	})
}

func TestInferenceKeepsAValuesMeaning(t *testing.T) {
	t.Parallel()
	conn := connect(t)
	nine := decimal{big.NewInt(9), 0}
	largestIs(t, conn, "numeric 100", nine, decimal{big.NewInt(1), 2})
	largestIs(t, conn, "numeric 100.00", cents(900), cents(10000))
	largestIs(t, conn, "date 2024-10-01", civilDate{2024, 9, 2}, civilDate{2024, 10, 1})
	largestIs(t, conn, "date 2024-10-01", printedDate{2024, 9, 2}, printedDate{2024, 10, 1})
	largestIs(t, conn, "macaddr 01:02:03:04:05:06", net.HardwareAddr{1, 2, 3, 4, 5, 6})
	largestIs(t, conn, "inet 10.0.0.5/8", netip.MustParsePrefix("10.0.0.5/8"))

	t.Run("in doubt it asks for a tag", func(t *testing.T) {
		_, err := pgtemp.Load(ctx, conn, []struct{ Code base36 }{{base36{35}}})
		require.ErrorContains(t, err, "tag the field")
	})
	t.Run("the statement comes first", func(t *testing.T) {
		exec(t, conn, "CREATE TABLE t AS SELECT 'z' AS code, '9e0' AS amount")
		require.Len(t, ask[int](t, conn, []base36{{35}}, "SELECT 1 FROM t WHERE code IN INPUT"), 1)
		require.Len(t, ask[int](t, conn, []decimal{nine}, "SELECT 1 FROM t WHERE amount IN INPUT"), 1)
	})
}
