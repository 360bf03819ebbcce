import java.io.ByteArrayInputStream;
import java.math.BigDecimal;
import java.sql.CallableStatement;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.sql.Types;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.StringJoiner;

/**
 * A blog on Connector/J. See ../README.md for how it is driven. Its argument is a driver option,
 * such as useServerPrepStmts=true.
 */
public final class App {
  private static final String TITLES = "SELECT title FROM articles ORDER BY title";

  private final Connection db;

  private App(Connection db) {
    this.db = db;
  }

  public static void main(String[] args) throws SQLException {
    // By default the driver hides a failed prepare by falling back to a client-side statement.
    String url = "jdbc:" + System.getenv("DATABASE_URL")
        + "?emulateUnsupportedPstmts=false&rewriteBatchedStatements=true&";
    try (Connection db = DriverManager.getConnection(url + args[0])) {
      App app = new App(db);
      app.migrate();
      app.migrate();
      app.describe();
      long[] authors = {app.addAuthor("Ada"), app.addAuthor("Bo")};
      app.crud(authors[0]);
      app.transactions();
      app.bulkInsert(authors);
      app.queries();
      app.callProcedure();
    }
    // Cursors turn server-side statements on, so they get a connection of their own.
    try (Connection db = DriverManager.getConnection(url + "useCursorFetch=true")) {
      new App(db).fetchByCursor();
    }
  }

  private void migrate() throws SQLException {
    DatabaseMetaData schema = db.getMetaData();
    if (tables().isEmpty()) {
      execute("""
          CREATE TABLE authors (
            id BIGINT AUTO_INCREMENT PRIMARY KEY, email VARCHAR(100) UNIQUE, name VARCHAR(100))""");
      execute("""
          CREATE TABLE articles (
            id BIGINT AUTO_INCREMENT PRIMARY KEY, author_id BIGINT, title VARCHAR(100),
            price DECIMAL(10, 4), published DATETIME(6), cover MEDIUMBLOB, KEY by_title (title))""");
    }
    if (column(schema.getColumns(db.getCatalog(), null, "articles", "meta"), "COLUMN_NAME").isEmpty()) {
      execute("ALTER TABLE articles ADD meta JSON");
    }
    expect("tables", tables(), List.of("articles", "authors"));
  }

  private List<String> tables() throws SQLException {
    return column(db.getMetaData().getTables(db.getCatalog(), null, "%", null), "TABLE_NAME");
  }

  private void describe() throws SQLException {
    DatabaseMetaData schema = db.getMetaData();
    expect("columns", column(schema.getColumns(db.getCatalog(), null, "articles", "%"), "COLUMN_NAME"),
        List.of("id", "author_id", "title", "price", "published", "cover", "meta"));
    expect("indexes", column(schema.getIndexInfo(db.getCatalog(), null, "articles", false, true), "INDEX_NAME"),
        List.of("PRIMARY", "by_title"));
    try (PreparedStatement select = prepare("SELECT * FROM articles WHERE id = ?", 0)) {
      ResultSetMetaData result = select.executeQuery().getMetaData();
      for (int i = 1; i <= result.getColumnCount(); i++) {
        System.out.printf("%s.%s %s(%d, %d)%n", result.getTableName(i), result.getColumnName(i),
            result.getColumnTypeName(i), result.getPrecision(i), result.getScale(i));
      }
    }
  }

  private long addAuthor(String name) throws SQLException {
    return insert("INSERT INTO authors (email, name) VALUES (?, ?)", name + "@example.com", name);
  }

  private void crud(long author) throws SQLException {
    byte[] cover = new byte[100_000];
    for (int i = 0; i < cover.length; i++) {
      cover[i] = (byte) i;
    }
    // A server-side statement sends a stream ahead of the other parameters, as long data.
    long id = insert("INSERT INTO articles (author_id, title, price, published, cover) VALUES (?, ?, ?, ?, ?)",
        author, "Café 🚗", new BigDecimal("9.5"), LocalDateTime.parse("2024-02-29T12:30:45.123456"),
        new ByteArrayInputStream(cover));
    expect("last insert id matches", query("SELECT LAST_INSERT_ID()").equals(List.of("" + id)), true);
    try (PreparedStatement select = prepare("SELECT title, price, published, cover FROM articles WHERE id = ?", id)) {
      ResultSet row = select.executeQuery();
      expect("found", row.next(), true);
      expect("read back", row.getString(1) + " " + row.getBigDecimal(2), "Café 🚗 9.5000");
      // The driver drops the fraction if the version in the greeting looks old, as MariaDB's does.
      System.out.println("published: " + row.getObject(3, LocalDateTime.class));
      expect("cover matches", Arrays.equals(row.getBytes(4), cover), true);
    }

    expect("saved unchanged", update("UPDATE articles SET title = ? WHERE id = ?", "Café 🚗", id), 1);
    expect("updated", update("UPDATE articles SET price = price * ? WHERE id = ?", 2, id), 1);
    expect("new price", query("SELECT price FROM articles WHERE id = ?", id), List.of("19.0000"));
    expect("deleted", update("DELETE FROM articles WHERE id = ?", id), 1);
    expect("after deleting", query(TITLES), List.of());
  }

  private void transactions() throws SQLException {
    String add = "INSERT INTO articles (title) VALUES (?)";
    db.setTransactionIsolation(Connection.TRANSACTION_READ_COMMITTED);
    db.setAutoCommit(false);
    update(add, "tx outer");
    Savepoint undone = db.setSavepoint();
    update(add, "tx undone");
    expect("inside the savepoint", query(TITLES), List.of("tx outer", "tx undone"));
    db.rollback(undone);

    String failure = null;
    try {
      addAuthor("Ada");
    } catch (SQLException e) {
      failure = e.getErrorCode() + " " + e.getSQLState();
    }
    expect("duplicate", failure, "1062 23000");
    Savepoint kept = db.setSavepoint("kept");
    update(add, "tx inner");
    db.releaseSavepoint(kept);
    db.commit();
    expect("committed", query(TITLES), List.of("tx inner", "tx outer"));

    update("DELETE FROM articles");
    db.rollback();
    db.setAutoCommit(true);
    expect("rolled back", query(TITLES), List.of("tx inner", "tx outer"));
    expect("isolation kept", db.getTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
    expect("cleared", update("DELETE FROM articles"), 2);
  }

  private void bulkInsert(long[] authors) throws SQLException {
    List<String> ids;
    try (PreparedStatement insert = prepare("INSERT INTO articles (author_id, title, price, meta) VALUES (?, ?, ?, ?)")) {
      for (int n = 0; n < 25; n++) {
        bind(insert, authors[n % 2], "part %02d".formatted(n), n, "{\"n\": %d, \"tag\": \"é\"}".formatted(n));
        insert.addBatch();
      }
      expect("inserted", insert.executeBatch().length, 25);
      ids = column(insert.getGeneratedKeys(), "GENERATED_KEY");
    }
    // The driver sends the parameter's type with the first execution only.
    List<String> titles = new ArrayList<>();
    try (PreparedStatement select = prepare("SELECT title FROM articles WHERE id = ?")) {
      for (String id : ids) {
        select.setLong(1, Long.parseLong(id));
        titles.addAll(column(select.executeQuery(), "title"));
      }
    }
    expect("ids match", titles.equals(query(TITLES)), true);
  }

  private void queries() throws SQLException {
    expect("json value", query("SELECT meta FROM articles WHERE title = ?", "part 03"),
        List.of("{\"n\": 3, \"tag\": \"é\"}"));
    expect("json path", query("SELECT title FROM articles WHERE JSON_EXTRACT(meta, '$.n') >= ? ORDER BY title", 23),
        List.of("part 23", "part 24"));
    expect("page 2", query(TITLES + " DESC LIMIT ? OFFSET ?", 3, 3), List.of("part 21", "part 20", "part 19"));
    expect("totals", query("""
        SELECT name, COUNT(*), SUM(price) FROM articles JOIN authors ON authors.id = author_id
        GROUP BY name ORDER BY name"""), List.of("Ada 13 156.0000", "Bo 12 144.0000"));
  }

  private void callProcedure() throws SQLException {
    execute("""
        CREATE PROCEDURE authors_from(IN low VARCHAR(100), OUT total INT)
        BEGIN
          SELECT name FROM authors WHERE name >= low ORDER BY name;
          SELECT COUNT(*) INTO total FROM authors;
        END""");
    try (CallableStatement call = db.prepareCall("{call authors_from(?, ?)}")) {
      call.setString(1, "B");
      call.registerOutParameter(2, Types.INTEGER);
      expect("procedure's rows", column(call.executeQuery(), "name"), List.of("Bo"));
      expect("procedure's OUT parameter", call.getInt(2), 2);
    }
  }

  private void fetchByCursor() throws SQLException {
    List<String> titles = new ArrayList<>();
    try (PreparedStatement select = prepare(TITLES)) {
      select.setFetchSize(4);
      ResultSet cursor = select.executeQuery();
      while (cursor.next()) {
        titles.add(cursor.getString(1));
        if (titles.size() == 6) {
          expect("between fetches", query("SELECT COUNT(*) FROM authors"), List.of("2"));
        }
      }
    }
    expect("fetched", titles, query(TITLES));
  }

  private PreparedStatement prepare(String sql, Object... values) throws SQLException {
    PreparedStatement statement = db.prepareStatement(sql, Statement.RETURN_GENERATED_KEYS);
    bind(statement, values);
    return statement;
  }

  private static void bind(PreparedStatement statement, Object... values) throws SQLException {
    for (int i = 0; i < values.length; i++) {
      statement.setObject(i + 1, values[i]);
    }
  }

  private void execute(String sql) throws SQLException {
    try (Statement statement = db.createStatement()) {
      statement.execute(sql);
    }
  }

  private int update(String sql, Object... values) throws SQLException {
    try (PreparedStatement statement = prepare(sql, values)) {
      return statement.executeUpdate();
    }
  }

  /** Returns the new row's id. */
  private long insert(String sql, Object... values) throws SQLException {
    try (PreparedStatement statement = prepare(sql, values)) {
      statement.executeUpdate();
      return Long.parseLong(column(statement.getGeneratedKeys(), "GENERATED_KEY").get(0));
    }
  }

  /** Returns each row as its values with spaces between them. */
  private List<String> query(String sql, Object... values) throws SQLException {
    try (PreparedStatement statement = prepare(sql, values)) {
      ResultSet result = statement.executeQuery();
      List<String> rows = new ArrayList<>();
      while (result.next()) {
        StringJoiner row = new StringJoiner(" ");
        for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
          row.add(result.getString(i));
        }
        rows.add(row.toString());
      }
      return rows;
    }
  }

  private static List<String> column(ResultSet result, String label) throws SQLException {
    try (result) {
      List<String> values = new ArrayList<>();
      while (result.next()) {
        values.add(result.getString(label));
      }
      return values;
    }
  }

  private static void expect(String label, Object got, Object want) {
    System.out.println(label + ": " + got);
    if (!Objects.equals(got, want)) {
      throw new AssertionError(label + ": want " + want);
    }
  }
}
