package kingshard

import (
	"slices"

	"github.com/carpooldb/carpool/internal/config"
)

// adminUser is the only user that kingshard lets run admin statements.
const adminUser = "root"

type user struct {
	name, password string
	source         section
}

func (im *importer) readUsers(top section) (users []user) {
	var sections []section
	for _, item := range top.At("user_list").Items() {
		sections = append(sections, im.section(item, "user", "password"))
	}
	switch oldForm := top.has("user") || top.has("password"); {
	case oldForm && sections == nil:
		sections = []section{top}
	case oldForm:
		im.note("The top-level user and password are ignored, as there is a user_list.")
	case sections == nil:
		im.fail(top.line("user_list"), `"user_list" is required`)
	}
	lines := map[string]int{}
	for _, s := range sections {
		u := user{name: s.required("user"), password: s.secret("password"), source: s}
		im.checkUnique(lines, "user", u.name, s.line("user"))
		users = append(users, u)
	}
	if _, ok := lines[im.User]; !ok && im.User != "" {
		im.fail(0, "--user: there is no %s; the file has %s", named("user", im.User), named("user", userNames(users)...))
	}
	return users
}

func userNames(users []user) []string {
	return config.Map(users, func(u user) string { return u.name })
}

func (im *importer) writeUsers(users []user) {
	var passwordless []string
	im.out.add(0, "  users:")
	for _, u := range users {
		im.out.text(u.source.line("user"), "    - name", u.name)
		im.out.text(u.source.line("password"), "      password", u.password)
		im.out.add(0, "      backend_account: node")
		if u.name == adminUser {
			im.out.add(0, "      admin: true")
		}
		if u.password == "" {
			passwordless = append(passwordless, u.name)
		}
	}
	if passwordless != nil {
		im.note("There is no password for %s.", named("user", passwordless...))
	}
	if !slices.Contains(userNames(users), adminUser) {
		im.note("There is no user root, so nobody may run admin statements. Set admin: true on a user who should.")
	}
}
