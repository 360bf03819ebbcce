// Logs in with verified TLS, as MariaDB's clients do from 11.4, and prints the cipher and the answer to a query.
// The arguments are the host, the port, the user and the password.
#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
	if (argc != 5) {
		return 2;
	}
	MYSQL *conn = mysql_init(NULL);
	my_bool yes = 1;
	mysql_options(conn, MYSQL_OPT_SSL_ENFORCE, &yes);
	mysql_options(conn, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &yes);
	if (!mysql_real_connect(conn, argv[1], argv[3], argv[4], NULL, atoi(argv[2]), NULL, 0) ||
	    mysql_change_user(conn, argv[3], argv[4], NULL) || mysql_query(conn, "SELECT 6 * 7")) {
		fprintf(stderr, "%s\n", mysql_error(conn));
		return 1;
	}
	printf("%s %s\n", mysql_get_ssl_cipher(conn), mysql_fetch_row(mysql_store_result(conn))[0]);
	return 0;
}
