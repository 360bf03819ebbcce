package mysql_test

import "testing"

// MariaDB's error 4031 is about a trigger. MySQL's says that the server is disconnecting.
func TestAMissingTriggerEndsNoConnection(t *testing.T) {
	eachFlavor(t, func(t *testing.T, c *cluster) {
		app := connect(t, c.proxy(t, setup{}).addr, inShop)
		app.run("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TEMPORARY TABLE kept SELECT 7 AS n")
		a := app.query("CREATE TRIGGER later BEFORE INSERT ON t FOR EACH ROW FOLLOWS missing SET NEW.id = 1")
		if a.err == nil || c.mariaDB() && a.err.Code != 4031 {
			t.Fatalf("got %v", a)
		}
		app.expect("SELECT n FROM kept", "7")
	})
}
