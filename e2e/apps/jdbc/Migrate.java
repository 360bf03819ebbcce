import java.net.URI;
import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.flywaydb.core.Flyway;

/** Runs Flyway's migrations twice, shows what they have made, and cleans the database again. */
public class Migrate {
    public static void main(String[] args) throws SQLException {
        URI url = URI.create(System.getenv("DATABASE_URL"));
        String[] account = url.getUserInfo().split(":");
        Flyway flyway = Flyway.configure()
            .dataSource("jdbc:mysql://" + url.getHost() + ":" + url.getPort() + url.getPath(), account[0], account[1])
            .locations("filesystem:jdbc/migrations").cleanDisabled(false)
            .load();
        System.out.println("applied " + flyway.migrate().migrationsExecuted);
        System.out.println("applied " + flyway.migrate().migrationsExecuted);
        flyway.validate();
        print(flyway, "SELECT CONCAT(id, ' ', line) FROM bylines ORDER BY id");
        print(flyway, "SHOW TABLES");
        flyway.clean();
        print(flyway, "SHOW TABLES");
    }

    static void print(Flyway flyway, String sql) throws SQLException {
        System.out.println(sql);
        try (Connection connection = flyway.getConfiguration().getDataSource().getConnection();
             ResultSet rows = connection.createStatement().executeQuery(sql)) {
            while (rows.next()) {
                System.out.println("  " + rows.getString(1));
            }
        }
    }
}
