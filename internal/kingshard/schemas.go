package kingshard

import (
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// A schema is what one of kingshard's users sees, or in an old file all of them.
type schema struct {
	users       []string
	nodes       []string // including the nodes of its rules
	defaultNode string
	rules       []rule
}

// A layout is the one schema that Carpool has for all its users.
type layout struct {
	users       []user
	nodes       []node
	defaultNode string
	rules       []rule
}

func (im *importer) readSchemas(top section, users []user, nodes []node) (schemas []schema) {
	key := "schema_list"
	switch {
	case top.has(key) && top.has("schema"):
		im.note("schema is ignored, as there is a schema_list.")
	case top.has("schema"):
		key = "schema"
	}
	everyone := userNames(users)
	lines := map[string]int{}
	var unknownUsers []string
	for _, item := range top.At(key).Items() {
		s := im.section(item, "user", "nodes", "default", "shard", "db")
		sc := im.readSchema(s, config.Map(nodes, node.name))
		sc.users = everyone
		if key == "schema_list" || s.has("user") {
			sc.users = []string{s.required("user")}
		}
		for _, name := range sc.users {
			im.checkUnique(lines, "schema for user", name, s.line("user"))
		}
		switch {
		case im.err != nil:
			return nil
		case !slices.Contains(everyone, sc.users[0]):
			unknownUsers = append(unknownUsers, sc.users[0])
		case im.User == "":
			schemas = append(schemas, sc)
		case slices.Contains(sc.users, im.User):
			sc.users = []string{im.User}
			schemas = append(schemas, sc)
		}
	}
	switch {
	case schemas == nil && im.User != "":
		im.fail(top.line(key), "%s has no schema for %s", key, named("user", im.User))
	case schemas == nil:
		im.fail(top.line(key), "%s has no schema for any of the users", key)
	case unknownUsers != nil && im.User == "":
		im.note("Left out, as user_list has no such name: the schema of %s.", named("user", unknownUsers...))
	}
	return schemas
}

func (im *importer) readSchema(s section, nodeNames []string) schema {
	sc := schema{nodes: s.list("nodes"), defaultNode: s.required("default")}
	s.checkNodes("nodes", sc.nodes, nodeNames)
	s.checkNodes("default", []string{sc.defaultNode}, nodeNames)
	sc.nodes = append(sc.nodes, sc.defaultNode)
	lines := map[string]int{}
	for _, item := range s.At("shard").Items() {
		r := im.readRule(item, s.text("db"), nodeNames)
		im.checkUnique(lines, "rule for table", r.id(), r.source.line("table"))
		sc.rules = append(sc.rules, r)
		sc.nodes = append(sc.nodes, r.Nodes...)
	}
	return sc
}

func (s section) checkNodes(key string, names, known []string) {
	for _, name := range names {
		if !slices.Contains(known, name) {
			s.im.fail(s.line(key), "%s: unknown %s; the file has %s", key, named("node", name), named("node", known...))
			return
		}
	}
}

// chooseLayout takes the schemas in order, and leaves out each that disagrees with an earlier one.
func (im *importer) chooseLayout(users []user, schemas []schema, nodes []node) layout {
	l := layout{defaultNode: schemas[0].defaultNode}
	var kept, dropped []schema
	byTable := map[string]rule{}
	for _, sc := range schemas {
		if why := sc.conflict(l.defaultNode, byTable); why != "" {
			im.note("User %s is left out: Carpool has one layout for all users, and %s. Convert it with --user, for a proxy of its own.", config.Quote(sc.users[0]), why)
			dropped = append(dropped, sc)
			continue
		}
		kept = append(kept, sc)
		for _, r := range sc.rules {
			if _, ok := byTable[r.id()]; !ok {
				byTable[r.id()] = r
				l.rules = append(l.rules, r)
			}
		}
	}
	im.chooseUsers(&l, users, kept, dropped)
	im.chooseNodes(&l, nodes, kept, dropped)
	for _, sc := range kept {
		im.noteGains(sc, l)
	}
	return l
}

func (sc schema) conflict(defaultNode string, byTable map[string]rule) string {
	if sc.defaultNode != defaultNode {
		return "its default node is " + config.Quote(sc.defaultNode) + ", not " + config.Quote(defaultNode)
	}
	for _, r := range sc.rules {
		if earlier, ok := byTable[r.id()]; ok && !r.placesAs(earlier) {
			return "it has another rule for " + config.Quote(r.FullName())
		}
	}
	return ""
}

func (im *importer) chooseUsers(l *layout, users []user, kept, dropped []schema) {
	var without []string
	for _, u := range users {
		owns := func(sc schema) bool { return slices.Contains(sc.users, u.name) }
		if slices.ContainsFunc(kept, owns) {
			l.users = append(l.users, u)
		} else if im.User == "" && !slices.ContainsFunc(dropped, owns) {
			without = append(without, u.name)
		}
	}
	if without != nil {
		im.note("Left out for having no schema: %s.", named("user", without...))
	}
}

// chooseNodes leaves out the nodes that only a dropped schema uses, so that the other users do not gain access to them.
func (im *importer) chooseNodes(l *layout, nodes []node, kept, dropped []schema) {
	var unused []string
	for _, n := range nodes {
		uses := func(sc schema) bool { return slices.Contains(sc.nodes, n.Name) }
		if slices.ContainsFunc(kept, uses) || im.User == "" && !slices.ContainsFunc(dropped, uses) {
			l.nodes = append(l.nodes, n)
		} else {
			unused = append(unused, n.Name)
		}
	}
	if unused != nil {
		im.note("Left out for being in no converted schema: %s.", named("node", unused...))
	}
}

// noteGains tells which rules and nodes the schema's users will have that they did not have in kingshard.
func (im *importer) noteGains(sc schema, l layout) {
	had := config.Map(sc.rules, rule.id)
	var gains, tables []string
	for _, r := range l.rules {
		if !slices.Contains(had, r.id()) {
			tables = append(tables, r.FullName())
		}
	}
	if tables != nil {
		gains = append(gains, "the rules for "+named("table", tables...))
	}
	if nodes := slices.DeleteFunc(config.Map(l.nodes, node.name), func(name string) bool { return slices.Contains(sc.nodes, name) }); len(nodes) > 0 {
		gains = append(gains, named("node", nodes...))
	}
	if gains != nil {
		im.note("All users share one layout, so %s will also have %s.", named("user", sc.users...), strings.Join(gains, " and "))
	}
}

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
