package sqltext

// InsertResult returns a statement that inserts the result of query into table. The
// query becomes a CTE, so it may be a data change with RETURNING. Its own CTEs go beside
// it, because PostgreSQL lets only those at the top level change data.
func InsertResult(query, table string, backslashes bool) string {
	with := "WITH"
	if end := withEnd(query, backslashes); end > 0 {
		with, query = query[:end]+",", query[end:]
	}
	return with + " pgtemp_result AS (" + query + ") INSERT INTO " + table + " TABLE pgtemp_result"
}

// withEnd returns where the query's WITH clause ends. It is zero if there is none, or
// if SEARCH or CYCLE hides the end.
func withEnd(query string, backslashes bool) int {
	l := lexer{src: query, backslashes: backslashes}
	prev := l.next()
	if !prev.is("with") {
		return 0
	}
	depth := 0
	for t := l.next(); t.kind != endOfText; prev, t = t, l.next() {
		closed := depth == 0 && prev.is(")") // a CTE's body, or its list of columns
		switch {
		case closed && (t.is("search") || t.is("cycle")):
			return 0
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
