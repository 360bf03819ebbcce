// Package djangoshop installs a small shop that is built on Django, logs its visitors in, and serves it with Python's own web server.
package djangoshop

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"

	"github.com/carpooldb/carpool/e2e/internal/website"
)

// Without "all:", Go would leave out __init__.py.
//
//go:embed all:site
var scripts embed.FS

// Site is the shop. Its visitors are logged in, and the first of them is a customer.
var Site = website.Site{Name: "a Django shop", Install: install, Serve: serve}

// python prepares a process that runs a script of the site.
func python(ctx context.Context, db website.Database, script string) (*website.Process, error) {
	p, err := website.NewProcess(ctx, "clients/python/venv/bin/python", scripts, db)
	if err != nil {
		return nil, fmt.Errorf("run scripts/install django: %w", err)
	}
	p.Cmd.Args = append(p.Cmd.Args, "-B", "-X", "utf8", p.Script("site/"+script))
	p.Cmd.Env = append(p.Cmd.Env, "DJANGO_SETTINGS_MODULE=settings", "SITE_LOG="+p.LogPath())
	return p, nil
}

func serve(ctx context.Context, db website.Database) (*website.Server, error) {
	p, err := python(ctx, db, "serve.py")
	if err != nil {
		return nil, err
	}
	return p.Serve()
}

// A visitor is an account, and the pages that its owner looks at.
type visitor struct {
	Username, Password string
	Paths              []string
}

func install(ctx context.Context, db website.Database) ([]website.Visit, error) {
	visitors, err := fill(ctx, db)
	if err != nil {
		return nil, fmt.Errorf("install the Django shop: %w", err)
	}
	server, err := serve(ctx, db)
	if err != nil {
		return nil, err
	}
	defer server.Stop()
	var visits []website.Visit
	for _, v := range visitors {
		cookies, err := v.logIn(ctx, server)
		if err != nil {
			return nil, fmt.Errorf("log %s in: %w", v.Username, err)
		}
		for _, path := range v.Paths {
			visits = append(visits, website.Visit{Path: path, Cookies: cookies})
		}
	}
	return visits, nil
}

// fill creates the tables and their rows.
func fill(ctx context.Context, db website.Database) ([]visitor, error) {
	p, err := python(ctx, db, "install.py")
	if err != nil {
		return nil, err
	}
	out, err := p.Run()
	if err != nil {
		return nil, err
	}
	var visitors []visitor
	if err := json.Unmarshal([]byte(out), &visitors); err != nil {
		return nil, fmt.Errorf("%w in %.2000s", err, out)
	}
	return visitors, nil
}

func (v visitor) logIn(ctx context.Context, server *website.Server) (http.CookieJar, error) {
	cookies, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	login := website.Visit{Path: "/login/", Cookies: cookies}
	return cookies, Submit(ctx, server, login, url.Values{"username": {v.Username}, "password": {v.Password}})
}

var csrfToken = regexp.MustCompile(`name="csrfmiddlewaretoken" value="(\w+)"`)

// Submit does what a browser does with a form: it gets the page, and posts the fields to it with the page's CSRF token.
func Submit(ctx context.Context, server *website.Server, visit website.Visit, form url.Values) error {
	html, err := server.Get(ctx, visit)
	if err != nil {
		return err
	}
	token := csrfToken.FindStringSubmatch(html)
	if token == nil {
		return fmt.Errorf("%s has no form", visit.Path)
	}
	form.Set("csrfmiddlewaretoken", token[1])
	return server.Post(ctx, visit, form)
}
