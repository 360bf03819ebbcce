package check

import (
	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/netloop"
)

// checkProxyLogin logs in with the proxy's own code. The other checks use a driver that knows more authentication
// plugins, such as ed25519 and parsec, so its success does not show that the proxy can use an account.
func (c *nodeCheck) checkProxyLogin(level Level, address string, a *account, password string) bool {
	node := c.node
	node.User = a.name
	node.Password = password
	err := logInAsProxy(&node, address)
	if err != nil {
		c.add(level, "the proxy cannot use the account %s: %v", a.grantee, err)
	}
	return err == nil
}

func logInAsProxy(node *config.Node, address string) error {
	loops, err := netloop.Start(netloop.Options{Loops: 1, Driver: netloop.Portable, NoDelay: true})
	if err != nil {
		return err
	}
	defer loops.Close()
	server := backend.NewServer(address, node, 0, func(error) {})
	result := make(chan error, 1)
	logIn := func(t *netloop.Task) { result <- server.TryLogin(t) }
	loop := loops.Loops()[0]
	loop.Post(func() { loop.Go(netloop.JobFunc(logIn)) })
	return <-result
}
