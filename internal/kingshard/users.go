package kingshard

import "slices"

// adminUser is the one whom kingshard lets run admin statements.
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
	switch old := top.has("user") || top.has("password"); {
	case old && sections == nil:
		sections = []section{top}
	case old:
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

func userNames(users []user) []string { return mapped(users, func(u user) string { return u.name }) }

func (im *importer) writeUsers(users []user) {
	var open []string
	im.out.add(0, "  users:")
	for _, u := range users {
		im.out.text(u.source.line("user"), "    - name", u.name)
		im.writeSecret(u.source.line("password"), "      password", u.password)
		im.out.add(0, "      backend_account: node")
		if u.name == adminUser {
			im.out.add(0, "      admin: true")
		}
		if u.password == "" {
			open = append(open, u.name)
		}
	}
	if open != nil {
		im.note("There is no password for %s.", named("user", open...))
	}
	if !slices.Contains(userNames(users), adminUser) {
		im.note("There is no user root, so nobody may run admin statements. Set admin: true on a user who should.")
	}
}
