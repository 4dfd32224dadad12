# The fault points that bindings.py runs under.
fault_config:
  - { name: os_transport.send.begin, probability_x: 1, probability_y: 100 }
  - { name: os_transport.recv.begin, probability_x: 1, probability_y: 100 }
  - { name: os_transport.urma.write, probability_x: 1, probability_y: 200 }
  - { name: os_transport.urma.recv, probability_x: 1, probability_y: 200 }
  - { name: os_transport.notify_callback, probability_x: 1, probability_y: 200 }
