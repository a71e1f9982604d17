<?xml version="1.0" encoding="utf-8"?>
<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
  <acquisitionSystemInformation>
    <systemVendor>mrsynth (synthetic)</systemVendor>
    {%- if record.field_strength_t %}
    <systemFieldStrength_T>{{ record.field_strength_t }}</systemFieldStrength_T>
    {%- endif %}
    <receiverChannels>{{ coils }}</receiverChannels>
  </acquisitionSystemInformation>
  <experimentalConditions><H1resonanceFrequency_Hz>{{ frequency }}</H1resonanceFrequency_Hz></experimentalConditions>
  <encoding>
    {%- for space, (matrix, fov) in spaces.items() %}
    <{{ space }}>
      <matrixSize><x>{{ matrix[0] }}</x><y>{{ matrix[1] }}</y><z>1</z></matrixSize>
      <fieldOfView_mm><x>{{ fov[0] }}</x><y>{{ fov[1] }}</y><z>{{ fov[2] }}</z></fieldOfView_mm>
    </{{ space }}>
    {%- endfor %}
    <encodingLimits>
      {%- for counter, (size, centre) in limits.items() %}
      <{{ counter }}><minimum>0</minimum><maximum>{{ size - 1 }}</maximum><center>{{ centre }}</center></{{ counter }}>
      {%- endfor %}
    </encodingLimits>
    <trajectory>cartesian</trajectory>
  </encoding>
  {%- if record.sequence %}
  <sequenceParameters>
    {%- if record.echo_time_ms %}
    <TE>{{ record.echo_time_ms }}</TE>
    {%- endif %}
    <sequence_type>{{ record.sequence }}</sequence_type>
  </sequenceParameters>
  {%- endif %}
  <userParameters>
    <userParameterString><name>mrsynth</name><value>{{ record_text }}</value></userParameterString>
  </userParameters>
</ismrmrdHeader>
