// Package lab runs real programs on small networks made of private namespaces.
//
// A test package calls [Main] from TestMain; a plain program calls [Enter] first and then [Run] for
// each lab. Either way the process runs again inside new PID, mount and network namespaces (and a
// user namespace, without root), so it has no route out and nothing outlives it.
//
//	l := lab.New(t)
//	vip := l.LAN.VIP(0)
//	cluster := l.StartCluster(3, lab.PoolConfig(vip))
//	holder := l.WaitHolder(vip)
//	stream := l.AddHost("client").Stream(vip)
//	holder.PowerOff()
//	l.WaitHolder(vip)
//	stream.WaitFlowing()
//	t.Log(stream.Report().Outage)
//
// [NewWith] makes the same lab with IPv6, or with both families.
//
// Methods that return no error end the test when they fail, so call them from the test's goroutine.
package lab
