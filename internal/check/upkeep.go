package check

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// ownSchema is where the proxies keep what they share.
const ownSchema = "_carpool"

// allPrivileges is what ALL means on a database in both flavors. MySQL spells it out for *.*.
var allPrivileges = []string{
	"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "REFERENCES", "INDEX", "ALTER", "CREATE TEMPORARY TABLES",
	"LOCK TABLES", "EXECUTE", "CREATE VIEW", "SHOW VIEW", "CREATE ROUTINE", "ALTER ROUTINE", "EVENT", "TRIGGER",
}

// checkOwnSchema reads SHOW GRANTS, because preparing a GRANT or a CREATE PROCEDURE checks no privilege.
func (c *nodeCheck) checkOwnSchema(ctx context.Context, own *account) error {
	grants, err := own.grants(ctx)
	if err == nil && !ownsSchema(grants) {
		c.add(Warning, "the node's account %s cannot keep the %s schema, which sharded tables need: %s WITH GRANT OPTION",
			own.name, ownSchema, own.grant(ownSchema, "ALL"))
	}
	return err
}

var databaseGrant = regexp.MustCompile("^(GRANT|REVOKE) ([A-Z, ]+) ON (?:\\*|[`\"](.+?)[`\"])\\.\\* (?:TO|FROM) ")

// ownsSchema reports whether the lines of SHOW GRANTS add up to ALL on ownSchema, with GRANT OPTION.
func ownsSchema(grants []string) bool {
	const grantOption = "GRANT OPTION"
	held := map[string]bool{}
	for _, line := range grants {
		match := databaseGrant.FindStringSubmatch(line)
		if match == nil || match[3] != "" && !patternMatches(match[3], ownSchema) {
			continue
		}
		privileges := strings.Split(match[2], ", ")
		if match[2] == "ALL PRIVILEGES" {
			privileges = slices.Clone(allPrivileges)
		}
		if strings.Contains(line, " WITH "+grantOption) {
			privileges = append(privileges, grantOption)
		}
		for _, privilege := range privileges {
			held[privilege] = match[1] == "GRANT"
		}
	}
	return held[grantOption] && !slices.ContainsFunc(allPrivileges, func(privilege string) bool { return !held[privilege] })
}

// patternMatches reports whether a grant's pattern covers a database. In it, _ and % are wildcards unless escaped.
func patternMatches(pattern, database string) bool {
	expression := strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*").Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString("^"+expression+"$", database) // a pattern that is not valid matches nothing
	return matched
}

func (c *nodeCheck) checkDatedTables(ctx context.Context, own *account) error {
	dated := slices.DeleteFunc(slices.Clone(c.cfg.Tables), func(rule config.Table) bool { return !rule.Dated() })
	for _, database := range c.databasesOf(dated) {
		missing, err := own.lacks(ctx, database, readProbe, createProbe)
		if err != nil {
			return err
		}
		if len(missing) > 0 {
			c.add(Warning, "the node's account %s cannot make new shards for the dated tables of %s: %s",
				own.name, database.name, own.grant(database.name, missing...))
		}
	}
	return nil
}
