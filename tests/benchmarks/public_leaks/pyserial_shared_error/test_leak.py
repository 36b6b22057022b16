import serial


def send(port, number):
    packet = number.to_bytes(4, "big") * 4096
    try:
        port.write(packet)
    except serial.SerialException:
        return False
    return True


def test_it():
    port = serial.Serial()
    for number in range(3500):
        assert not send(port, number)
