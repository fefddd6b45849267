package sqltext

// InsertResult returns a statement that inserts the result of query into table.
func InsertResult(query, table string, backslashes bool) string {
	return withResult(query, "", backslashes) + " INSERT INTO " + table + " TABLE pgtemp_result"
}

// SelectResult returns a statement that computes a select list from the result of query.
// The top of its plan is a plain scan, whatever the query's own plan.
func SelectResult(query, list string, backslashes bool) string {
	return withResult(query, "MATERIALIZED ", backslashes) + " SELECT " + list + " FROM pgtemp_result"
}

// withResult makes the query a CTE, so it may be a data change with RETURNING. Its own CTEs
// go beside it, because PostgreSQL lets only those at the top level change data.
func withResult(query, materialized string, backslashes bool) string {
	with := "WITH"
	if end := withEnd(query, backslashes); end > 0 {
		with, query = query[:end]+",", query[end:]
	}
	return with + " pgtemp_result AS " + materialized + "(" + query + ")"
}

// withEnd returns where the query's WITH clause ends, or zero if it has none.
func withEnd(query string, backslashes bool) int {
	l := lexer{src: query, backslashes: backslashes}
	prev := l.next()
	if !prev.is("with") {
		return 0
	}
	depth := 0
	for t := l.next(); t.kind != endOfText; prev, t = t, l.next() {
		closed := depth == 0 && prev.is(")") // a CTE's body, or its list of columns
		// Each of these clauses ends with a keyword and a column's name.
		for _, clause := range [][2]string{{"search", "set"}, {"cycle", "using"}} {
			if closed && t.is(clause[0]) {
				for t.kind != endOfText && !t.is(clause[1]) {
					t = l.next()
				}
				prev, t = l.next(), l.next()
			}
		}
		switch {
		case closed && !t.is(",") && !t.is("as"):
			return prev.end()
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		}
	}
	return 0
}
