<configuration version="{version}">
  <folder id="bench" path="{folder}" type="sendreceive" rescanIntervalS="3600"
          fsWatcherEnabled="true" fsWatcherDelayS="1">
    {members}
    <pullerDelayS>0</pullerDelayS>
    <caseSensitiveFS>true</caseSensitiveFS>
    <maxConcurrentWrites>16</maxConcurrentWrites>
  </folder>
  {devices}
  <gui enabled="true" tls="false">
    <address>{control}</address>
    <apikey>{api_key}</apikey>
  </gui>
  <options>
    <listenAddress>tcp://{address}</listenAddress>
    <setLowPriority>false</setLowPriority>
    <globalAnnounceEnabled>false</globalAnnounceEnabled>
    <localAnnounceEnabled>false</localAnnounceEnabled>
    <announceLANAddresses>false</announceLANAddresses>
    <relaysEnabled>false</relaysEnabled>
    <natEnabled>false</natEnabled>
    <stunKeepaliveStartS>0</stunKeepaliveStartS>
    <crashReportingEnabled>false</crashReportingEnabled>
    <urAccepted>-1</urAccepted>
    <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
    <startBrowser>false</startBrowser>
  </options>
</configuration>
