// Package website runs real web applications for tests and benchmarks. It serves one on loopback, records what
// each page sends to the database, and replays that without the application.
//
// An application may hide a failed statement from the visitor and only log it. So whatever it logs is an error here.
package website

import (
	"context"
	"net/http"
)

// A Site is a web application.
type Site struct {
	Name string
	// Install fills an empty database. It returns a mix of the visits that people make, none of which changes a page.
	Install func(context.Context, Database) ([]Visit, error)
	// Serve starts one more worker, which renders one page at a time.
	Serve func(context.Context, Database) (*Server, error)
}

// A Database is where a site keeps its tables.
type Database struct {
	Addr, Name, User, Password string
}

// Environment is the variables by which a site's settings find the database.
func (db Database) Environment() []string {
	return []string{"DB_HOST=" + db.Addr, "DB_NAME=" + db.Name, "DB_USER=" + db.User, "DB_PASSWORD=" + db.Password}
}

// A Visit is a request for a page.
type Visit struct {
	Path string
	// Cookies are those of the visitor's browser. They are nil for an anonymous visitor.
	Cookies http.CookieJar
}
