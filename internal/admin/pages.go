package admin

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/pprof"
	"strconv"
)

//go:embed dashboard/*.html dashboard/*.css dashboard/*.js dashboard/*.svg
var dashboard embed.FS

// A page is a route that is not a report or a change. An open one needs no login.
type page struct {
	path, about, mediaType string
	open                   bool
}

var pages = []page{
	{"/healthz", "Whether the proxy is online; 503 if not", "application/json", true},
	{"/readyz", "Whether it is online, each node has a primary and the kv door can store; 503 if not", "application/json", true},
	{"/metrics", "Metrics for Prometheus", "text/plain", false},
	{"/api/v1/openapi.json", "This description", "application/json", false},
	{"/api/v1/profiles/{name}", "A saved profile", "application/octet-stream", false},
}

func (c *Console) servePage(path string) http.Handler {
	return map[string]http.HandlerFunc{
		"/healthz":                c.health,
		"/readyz":                 c.readiness,
		"/metrics":                c.watch.Metrics().ServeHTTP,
		"/api/v1/openapi.json":    func(w http.ResponseWriter, _ *http.Request) { respond(w, http.StatusOK, openAPI()) },
		"/api/v1/profiles/{name}": c.download,
	}[path]
}

func (c *Console) health(w http.ResponseWriter, _ *http.Request) {
	respond(w, choose(c.Online(), http.StatusOK, http.StatusServiceUnavailable), c.proxyStatus())
}

// readiness gives its reasons only to a request that has the login.
func (c *Console) readiness(w http.ResponseWriter, request *http.Request) {
	if obstacles := c.watch.NotReadyReasons(); obstacles == nil {
		respond(w, http.StatusOK, "ready")
	} else if code, _ := c.authorize(request); code == http.StatusOK {
		respond(w, http.StatusServiceUnavailable, obstacles)
	} else {
		respond(w, http.StatusServiceUnavailable, "not ready")
	}
}

func (c *Console) download(w http.ResponseWriter, request *http.Request) {
	path := c.watch.Profiles.Path(request.PathValue("name"))
	if path == "" {
		respond(w, http.StatusNotFound, failure{Message: "there is no such profile"})
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeFile(w, request, path)
}

const maxProfileSeconds = 3600

// addProfiler leaves out the command line, which may have a password.
func addProfiler(mux *http.ServeMux) {
	for path, serve := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		mux.HandleFunc("GET /debug/pprof/"+path, func(w http.ResponseWriter, request *http.Request) {
			seconds, _ := strconv.ParseFloat(request.FormValue("seconds"), 64) // pprof itself handles a value that is not a number
			switch site := request.Header.Get("Sec-Fetch-Site"); {
			case site == "cross-site" || site == "same-site": // unlike other GETs, these are costly
				respond(w, http.StatusForbidden, failure{Message: "another site cannot ask for a profile"})
			case seconds > maxProfileSeconds:
				respond(w, http.StatusBadRequest, failure{fmt.Sprint("seconds: it must be at most ", maxProfileSeconds), "seconds"})
			default:
				serve(w, request)
			}
		})
	}
}

func addDashboard(mux *http.ServeMux) {
	files, _ := fs.Sub(dashboard, "dashboard") // the name is valid
	serve := func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		http.FileServerFS(files).ServeHTTP(w, request)
	}
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /{file}", serve)
}
