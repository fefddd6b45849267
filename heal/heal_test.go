package heal_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/heal"
)

func ours(name string) bool { return name == "t_1" }

func undefined(message string) *pgconn.PgError {
	return &pgconn.PgError{Code: "42P01", Routine: "parserOpenTable", Message: message}
}

var quotes = [][2]string{{`"`, `"`}, {"»", "«"}, {"« ", " »"}, {"«\u00a0", "\u00a0»"}, {"«", "»"}, {"„", "“"}, {"「", "」"}}

func TestParseFindsOurNameInAnyQuotes(t *testing.T) {
	for _, q := range quotes {
		for name, want := range map[string]string{
			"t_1": "t_1", "pg_temp.t_1": "t_1", "pg_temp_12.t_1": "t_1",
			"xt_1": "", "t_10": "", "public.t_1": "", "pg_temp.t_1_l5": "", "": "",
		} {
			err := fmt.Errorf("wrapped: %w", undefined("t_1 "+q[0]+name+q[1]+" t_1"))
			require.Equal(t, heal.Death{Name: want}, heal.Parse(err, ours), err)
		}
	}
}

func TestParseIgnoresWhatIsNoDeath(t *testing.T) {
	for _, err := range []error{
		nil, context.Canceled,
		&pgconn.PgError{Code: "57014", Message: `"t_1"`},
		&pgconn.PgError{Code: "42P01", Routine: "errorMissingRTE", Message: `"t_1"`},
		&pgconn.PgError{Code: "42P01", Message: `"other"`, Detail: `"t_1"`, Hint: `"t_1"`},
		&pgconn.PgError{Code: "3F000", Message: `"shop"`},
	} {
		require.Zero(t, heal.Parse(err, ours), err)
	}
	require.True(t, heal.Parse(&pgconn.PgError{Code: "3F000", Message: `"pg_temp"`}, ours).All)
}

func TestIncidentLastsUntilEveryMarkerIsCleared(t *testing.T) {
	var m heal.Markers
	m.Mark("a")
	m.Mark("b") // arrives during the check
	m.Clear("a")
	m.Resolve()
	require.True(t, m.Incident() && m.Marked("b") && !m.Marked("a"))
	m.Clear("b")
	m.Resolve()
	require.False(t, m.Incident())
	m.Mark("c")
	m.Reset()
	require.False(t, m.Incident() || m.Marked("c"))
}

// FuzzParse checks that any wording around a name finds it, and that nothing else does.
func FuzzParse(f *testing.F) {
	f.Add("relation ", "t_1", " does not exist", uint8(0))
	f.Add("リレーション", `a"b.c`, "は存在しません", uint8(2))
	f.Add(`"`, "\xff", "»", uint8(1))
	f.Fuzz(func(t *testing.T, before, name, after string, style uint8) {
		q := quotes[int(style)%len(quotes)]
		message := before + q[0] + "pg_temp." + name + q[1] + after
		got := heal.Parse(undefined(message), func(found string) bool { return found == name }).Name
		plain := !strings.ContainsAny(before+after, `"«»“”„「」`) && name == strings.TrimSpace(strings.ToValidUTF8(name, ""))
		require.True(t, got == name || got == "" && !plain, "%q", message)
		require.True(t, heal.Parse(undefined(message), ours).Name == "" || strings.Contains(message, "t_1"))
	})
}

func BenchmarkParse(b *testing.B) {
	for _, size := range []int{100 << 10, 10 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			err := undefined(strings.Repeat(`"x `, size/3))
			b.SetBytes(int64(size))
			for b.Loop() {
				heal.Parse(err, ours)
			}
		})
	}
}

func Example() {
	var markers heal.Markers
	err := &pgconn.PgError{Code: "42P01", Routine: "parserOpenTable", Message: "Relation »pg_temp.t_1« existiert nicht"}
	if death := heal.Parse(err, func(name string) bool { return name == "t_1" }); death.Name != "" {
		markers.Mark(death.Name)
	}
	fmt.Println(markers.Marked("t_1"), markers.Incident())
	// Output: true true
}
