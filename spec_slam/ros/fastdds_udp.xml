<?xml version="1.0" encoding="UTF-8"?>
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <!-- fastdds.xml for a tracker that listens to another driver: it receives over UDP only.
       By default a publisher's shared memory is 512 kB, which one image overruns. -->
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>images</transport_id>
      <type>SHM</type>
      <maxMessageSize>4194304</maxMessageSize>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>16777216</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="spec_slam" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>images</transport_id>
        <transport_id>network</transport_id>
      </userTransports>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- One lost packet loses its whole datagram, so nodes that may talk over Wi-Fi keep theirs to one packet. -->
      <propertiesPolicy>
        <properties>
          <property>
            <name>fastdds.max_message_size</name>
            <value>${SPEC_SLAM_DATAGRAM_BYTES}</value>
          </property>
        </properties>
      </propertiesPolicy>
    </rtps>
  </participant>
  <!-- A loss is noticed at the next heartbeat, which by default is 3 s away. -->
  <data_writer profile_name="spec_slam" is_default_profile="true">
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>50000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
