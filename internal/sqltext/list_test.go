package sqltext_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gopgtemp/go-pgtemp/internal/sqltext"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

// listPieces cannot spell a function call, so whatever they make is safe to run.
// Each ? becomes the next parameter.
var listPieces = []string{
	"?", ",?", ",(?,?)", "$1", "NULL", "DEFAULT", "1", ",", "(", ")", " ", "\n", "-", "+1", "::int", " IN (?,?)", " NOT ", " = true", " OR ",
	"--", "/*", "*/", "/**/", "--,\n", "'", `\`, "$$", `"`, " AS x", " LIMIT 1",
	".", ".5", "e1", "''", "'2'", "\n''", ",(4,'5')", "TRUE",
}

// listForms are statements with a ~ wherever pieces may go.
var listForms = []string{
	"SELECT ~a ~IN~(~?~,~?~)~, ?::int FROM lists",
	"SELECT ?::int, ~(a,~b)~ NOT IN ((~?,?~)~,(~?,?~)~) FROM lists",
	"INSERT INTO lists ~(a,~b) VALUES~(~?~,~?~),~(~?~,~?~)~ RETURNING a, b + ?",
	"INSERT INTO lists (a,b) VALUES (~-?~,DEFAULT),(~-?~,DEFAULT)~ RETURNING a, b",
	"SELECT '~', a IN (?,?) /*~*/, $$~$$ FROM lists",
	"SELECT ~(a,b)~ IN (~(~1~,~2~)~,(~-3~,~NULL~),(~2~,~3.0~)~)~, ?::int FROM lists",
	"SELECT (a,'2'||b) NOT IN ((1,~'2~2'~),(2,~'~23~'~),(4,'2''5~')~)~ FROM lists",
}

// listStatement makes a statement from a form and pairs of a place and a piece.
func listStatement(choices []byte) (sql string, args []any) {
	if len(choices) == 0 {
		return "", nil
	}
	parts := strings.Split(listForms[int(choices[0])%len(listForms)], "~")
	for i := 1; i+1 < len(choices); i += 2 {
		parts[int(choices[i])%len(parts)] += listPieces[int(choices[i+1])%len(listPieces)]
	}
	for i, part := range strings.Split(strings.Join(parts, ""), "?") {
		if i > 0 {
			sql += "$" + strconv.Itoa(i)
			args = append(args, i)
		}
		sql += part
	}
	return sql, args
}

func newListServer(tb testing.TB) server {
	tb.Helper()
	s := newServer(tb)
	const setUp = "CREATE TEMP TABLE lists (a int, b int DEFAULT 9); INSERT INTO lists VALUES (1, 2), (2, 3), (3, NULL), (4, 5)"
	require.NoError(tb, s.conn.Exec(tb.Context(), setUp).Close())
	return s
}

// runInts runs a statement whose parameters are all integers, and undoes it.
func (s server) runInts(t require.TestingT, sql string, args []any, backslashes bool) (string, error) {
	ctx := context.Background()
	require.NoError(t, s.conn.Exec(ctx, fmt.Sprintf("ROLLBACK; BEGIN; SET LOCAL standard_conforming_strings = %t", !backslashes)).Close())
	values := make([][]byte, len(args))
	oids := make([]uint32, len(args))
	for i, arg := range args {
		oids[i] = 23
		if arg != nil {
			values[i] = fmt.Append(nil, arg)
		}
	}
	result := s.conn.ExecParams(ctx, sql, values, oids, nil, nil).Read()
	return fmt.Sprintf("%s %q", result.CommandTag, result.Rows), result.Err
}

// writeLiteral writes a value in another way than listPieces can, so that one that was misread shows.
func writeLiteral(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case string:
		return "$q$" + value + "$q$"
	}
	return fmt.Sprintf("(%v)", value)
}

// listsAgree replaces every list in a valid statement with a query for the same values, which
// must not change the answer. It reports whether there was any to replace.
func (s server) listsAgree(t require.TestingT, choices []byte, backslashes bool) bool {
	sql, args := listStatement(choices)
	lists, _ := sqltext.FindLists(sql, backslashes, len(args), 2, 1)
	if len(lists) == 0 {
		return false
	}
	want, err := s.runInts(t, sql, args, backslashes)
	if err != nil {
		return false
	}
	outline := sqltext.CutLists(sql, backslashes, args, lists)
	newArgs := outline.Args
	var replacements []string
	for _, list := range lists {
		values := list.Values(args)
		require.Len(t, values, list.Rows*list.Width(), sql)
		slots := make([]string, list.Width())
		arrays := make([]string, list.Width())
		for i := range slots {
			var params []string
			for row := range list.Rows {
				value := values[row*list.Width()+i]
				if list.HasLiterals() {
					params = append(params, writeLiteral(value))
					continue
				}
				newArgs = append(newArgs, value)
				params = append(params, fmt.Sprint("$", len(newArgs)))
			}
			slots[i] = fmt.Sprintf("(u.c%d)", i)
			arrays[i] = fmt.Sprintf("unnest(ARRAY[%s]) AS c%d", strings.Join(params, ","), i)
		}
		replace := list.Select
		if list.Kind != sqltext.InsertValues && len(sql)%2 == 0 {
			replace = list.Subplan
		}
		replacements = append(replacements, replace(slots, "(SELECT "+strings.Join(arrays, ",")+") u"))
	}
	got, err := s.runInts(t, outline.SQL(replacements), newArgs, backslashes)
	if err != nil {
		// A bare NULL or string has no type, but here it gets one. Package fold asks the server for the type.
		require.Regexp(t, "42804|42883", err.Error(), sql)
		require.Regexp(t, "NULL|'", sql)
		return false
	}
	require.Equal(t, want, got, sql)
	return true
}

func TestListsAgreeWithTheServer(t *testing.T) {
	t.Parallel()
	s := newListServer(t)
	r := rand.New(rand.NewPCG(1, 2))
	replaced := 0
	for i := range pgtest.ShortOrSoak(3000, 300_000) {
		choices := make([]byte, 3+2*r.IntN(3))
		for j := range choices {
			choices[j] = byte(r.Uint32())
		}
		if s.listsAgree(t, choices, i%4 == 0) {
			replaced++
		}
	}
	require.Greater(t, replaced, 200)
}

func FuzzListsAgainstTheServer(f *testing.F) {
	s := newListServer(f)
	for form := range listForms {
		f.Add([]byte{byte(form)}, false)
		f.Add([]byte{byte(form), 2, 22, 5, 1}, true)
	}
	f.Fuzz(func(t *testing.T, choices []byte, backslashes bool) {
		s.listsAgree(t, choices, backslashes)
	})
}

// BenchmarkFindLists shows that the rate holds from 100 kB to 10 MB, on text built to make a scanner go back.
func BenchmarkFindLists(b *testing.B) {
	for name, form := range map[string][3]string{
		"keys":           {"a IN (", "?,", "?)"},
		"rows":           {"INSERT INTO t VALUES ", "(?,now(),?),", "(?,now(),?)"},
		"last row wrong": {"INSERT INTO t VALUES ", "(?,?),", "(?,DEFAULT)"},
		"short lists":    {"", "a IN (?,?) OR ", "true"},
		"literals":       {"(a,b) IN (", "(-1.5,'it''s'),", "(1,now()))"},
		"nested IN":      {"", "(a) IN ((?,", ""},
		"nested INSERT":  {"", "INSERT INTO t (a) VALUES (?,", ""},
		"one wide item":  {"INSERT INTO t VALUES (", "?+", "1)"},
	} {
		for _, size := range []int{100 << 10, 10 << 20} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				var sql strings.Builder
				parts := strings.Split(form[0]+strings.Repeat(form[1], size/(len(form[1])+6))+form[2], "?")
				sql.WriteString(parts[0])
				for i, part := range parts[1:] {
					fmt.Fprint(&sql, "$", i+1, part)
				}
				b.SetBytes(int64(sql.Len()))
				for b.Loop() {
					_, _ = sqltext.FindLists(sql.String(), false, len(parts)-1, 32, 256)
				}
			})
		}
	}
}
