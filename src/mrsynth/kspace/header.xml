<?xml version="1.0" encoding="utf-8"?>
<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
  <acquisitionSystemInformation>
    <systemVendor>mrsynth (synthetic)</systemVendor>
    <receiverChannels>{{ coils }}</receiverChannels>
  </acquisitionSystemInformation>
  {#- The schema requires a frequency. A magnitude image does not tell it, so this is a nominal 3 T. #}
  <experimentalConditions><H1resonanceFrequency_Hz>127740000</H1resonanceFrequency_Hz></experimentalConditions>
  <encoding>
    {%- for space in ("encodedSpace", "reconSpace") %}
    <{{ space }}>
      <matrixSize><x>{{ readout }}</x><y>{{ lines }}</y><z>1</z></matrixSize>
      <fieldOfView_mm><x>{{ fov[0] }}</x><y>{{ fov[1] }}</y><z>{{ fov[2] }}</z></fieldOfView_mm>
    </{{ space }}>
    {%- endfor %}
    <encodingLimits>
      {%- for counter, size in (("kspace_encoding_step_1", lines), ("kspace_encoding_step_2", 1), ("slice", slices)) %}
      <{{ counter }}><minimum>0</minimum><maximum>{{ size - 1 }}</maximum><center>{{ size // 2 }}</center></{{ counter }}>
      {%- endfor %}
    </encodingLimits>
    <trajectory>cartesian</trajectory>
  </encoding>
  <userParameters>
    <userParameterString><name>mrsynth</name><value>{{ record }}</value></userParameterString>
  </userParameters>
</ismrmrdHeader>
