package relation

// Layout returns the layout that the rows were read in.
func (r *Rows) Layout() *Layout { return r.layout }

// maxSafeColumns is a width at which no row can be too big for a page.
const maxSafeColumns = 200

// Accepted reports whether the server cannot refuse to store the arrays in a table of the
// layout that has no key and no index.
func (r *Rows) Accepted() bool {
	if r.Copied || r.layout.check != "" || len(r.layout.Types) > maxSafeColumns {
		return false
	}
	for _, t := range r.layout.Types {
		if !t.Builtin() || t.Base != t { // a domain or a modifier has rules of its own
			return false
		}
	}
	conn := r.layout.conn.Pgx().PgConn()
	isUTF8 := conn.ParameterStatus("client_encoding") == "UTF8" && conn.ParameterStatus("server_encoding") == "UTF8"
	return isUTF8 && r.encoder.Accepted(r.buffer)
}
