package config

import "errors"

func finishKV(k *KV, source *node) error {
	if i := repeatedListener(k.Listen); i >= 0 {
		return errorAt(source.at("listen").asList()[i].line, "kv.listen: %s is listed twice", quote(k.Listen[i]))
	}
	return nil
}

// AddKV gives a configuration the kv door of a command line. dir may be empty.
func (c *Config) AddKV(listen []string, dir string) error {
	listeners := &node{kind: listNode}
	for _, address := range listen {
		listeners.items = append(listeners.items, literal(address))
	}
	keys := map[string]*node{"listen": listeners}
	if dir != "" {
		keys["dir"] = literal(dir)
	}
	c.KV = new(KV)
	err := kvSchema.read(c.KV, input{node: mapping(keys)})
	if located, ok := errors.AsType[*Error](err); ok {
		located.File = "--kv"
	}
	return err
}
